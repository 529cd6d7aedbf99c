"""Cached steps, with references in and out. Each has a module, since a cache key covers what that imports."""
