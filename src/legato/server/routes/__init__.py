"""The HTTP routes. Each module has a function that takes the `Host` and gives a router."""
