"""Journals, the image index, the blob store, git and DVC."""
