"""What this machine has, and whether it computes what it should."""
