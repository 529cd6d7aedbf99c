"""A reader for each kind of mask file."""
