"""Calling processors, and the one object through which everything leaves a run."""
