"""Whole slides: their levels, their tissue, and its tiles. Nothing here reads a slide's label or macro picture."""
