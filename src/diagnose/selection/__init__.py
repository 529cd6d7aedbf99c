"""Embeddings, the kernel, set functions and strategies."""
