"""The tables of `Runs`. Each function is a part of a transaction, and is harmless if that transaction is repeated."""
