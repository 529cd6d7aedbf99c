"""The Prefect server, worker and deployments as processes."""
