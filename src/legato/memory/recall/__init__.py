"""Semantic recall: full text and vectors together."""
