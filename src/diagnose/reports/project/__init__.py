"""What is said of a live project: its status, the verdict and the report."""
