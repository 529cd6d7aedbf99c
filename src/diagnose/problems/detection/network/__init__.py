"""The network that finds boxes: how it is planned, trained and run."""
