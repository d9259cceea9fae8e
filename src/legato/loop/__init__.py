"""One run of an agent: the loop, and the contracts that it asks of processors and memory."""
