"""An agent's runs as jobs. A run is a chain of jobs: the first, and another for each pause that was answered."""
