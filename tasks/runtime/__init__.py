"""What the flows and tasks need to run: workers, failures without names, and what a run's page shows."""
