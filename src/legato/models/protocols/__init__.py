"""One module for each wire protocol. Each has an `EXCHANGE`, and is imported when first used."""
