"""Networks that outline: planned from the masks at hand, and trained by the one loop."""
