"""Taking over the durable runs that earlier releases stored."""
