"""What `Runs` has to know of agents and of workflows. All else in `runs/` treats the two alike."""
