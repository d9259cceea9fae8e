"""What a client may do, and which of its messages the model may believe."""
