"""What a run shows to those outside it: events, results, pauses, operations, and what it asks of plug-ins."""
