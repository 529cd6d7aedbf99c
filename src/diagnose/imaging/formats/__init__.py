"""A decoder for each kind of image file."""
