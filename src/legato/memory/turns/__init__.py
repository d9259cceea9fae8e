"""A run's turn in its thread: what the run reads at its start, and what it stores."""
