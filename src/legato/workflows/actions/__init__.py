"""What one step does, and what the step can reach while it runs."""
