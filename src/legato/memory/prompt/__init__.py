"""What memory adds to a prompt besides recall, and the models that write it."""
