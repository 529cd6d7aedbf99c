"""What a project hands out: batches, predictions, models and the labelled set."""
