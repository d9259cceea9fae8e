"""How requests reach a provider, whatever its protocol: HTTP, credentials, and the framing of streams."""
