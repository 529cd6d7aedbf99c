"""The hunt for a rare class in a project: what is hunted, what points to it, and the batches that come of that."""
