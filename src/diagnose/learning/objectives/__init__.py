"""What the fitting loop can minimise."""
