"""Keeps a project's labels in git and its rounds in DVC."""
