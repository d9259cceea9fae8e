"""The processors that keep a prompt short."""
