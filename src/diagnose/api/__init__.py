"""The Python API for projects."""
