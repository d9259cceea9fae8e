"""One observer of a run, with OpenTelemetry spans and the run log as its exporters. This package is not public.

`observer.py` turns a run's operations into the nodes of `tree.py`, and `text.py` says which of their text may be kept.
`spans/` exports each node as it happens, and `log/` stores the whole tree.
"""
