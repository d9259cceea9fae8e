"""A workflow's graph: its nodes, its description, and changes to it."""
