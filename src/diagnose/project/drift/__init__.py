"""Whether new images look like those that a project's model knows."""
