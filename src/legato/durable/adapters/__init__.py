"""Durable agents and workflows, as `Runs` and the engine use them."""
