"""The wire protocols. Each has an `EXCHANGE`, and is imported when it is first used.

In each package, `prompt` writes the messages, `request` writes the rest of the request, and `reply` reads the reply.
"""
