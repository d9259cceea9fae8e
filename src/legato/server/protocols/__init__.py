"""How runs and stored messages are spelled for each kind of client. Nothing here sees a request or a live run."""
