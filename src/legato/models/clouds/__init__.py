"""The three clouds: their addresses, and the credentials that their own libraries find."""
