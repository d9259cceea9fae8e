"""From options to a checked plan, and the request that starts a run."""
