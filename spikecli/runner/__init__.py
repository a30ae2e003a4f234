"""From settings to a result: the grid, executors and resuming."""
