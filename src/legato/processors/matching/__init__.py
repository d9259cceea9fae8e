"""Finding patterns in text, also in text that arrives in pieces."""
