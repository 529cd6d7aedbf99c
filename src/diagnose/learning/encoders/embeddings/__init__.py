"""Embeddings that the user already has: reading their files, and looking them up in place of an encoder."""
