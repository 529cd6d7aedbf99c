"""What Prefect adds to the engine: its steps as cached tasks, workers, and the artifacts of a run's page."""
