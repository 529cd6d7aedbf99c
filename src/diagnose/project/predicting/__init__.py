"""Chooses one of a project's models, and runs it on new images."""
