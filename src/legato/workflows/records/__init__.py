"""A workflow's run as data: its records, their keys, and its result."""
