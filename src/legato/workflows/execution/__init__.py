"""Walking a graph, and running the steps that have no record yet."""
