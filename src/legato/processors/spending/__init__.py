"""The processors that cap what runs may spend."""
