"""What a round sees of a large pool, and how the rest of that is embedded meanwhile."""
