"""The guards that ask a model for a verdict."""
