"""Search by words and by meaning, for memory and for documents. This package is not public.

Its modules need the `recall` extra, so import them only when a search is wanted.
"""
