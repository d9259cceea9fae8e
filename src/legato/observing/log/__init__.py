"""The run log: the exporter that writes it, its tables, and its queries. `legato.runlog` has the public names."""
