"""Round state, the blob store, labels and history."""
