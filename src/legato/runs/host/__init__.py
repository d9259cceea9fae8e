"""Executing legs in this process, and keeping the store up to date with them."""
