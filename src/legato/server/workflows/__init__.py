"""What the workflow routes rest on: where runs are kept, and the jobs that run them."""
