"""Masks as files: how they are found, read and handed out."""
