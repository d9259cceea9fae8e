"""The parts of a run's state. Each part owns its data, and keeps its own rules."""
