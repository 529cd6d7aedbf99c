"""The registry of encoders, their weights, and the features that they give."""
