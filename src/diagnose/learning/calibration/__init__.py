"""Turns a head's logits into probabilities that hold for the pool."""
