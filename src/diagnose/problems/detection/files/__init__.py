"""Boxes as files, in and out. `formats/` knows each format, and the rest is the same for all."""
