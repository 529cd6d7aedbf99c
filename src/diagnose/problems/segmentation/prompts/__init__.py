"""Outlines from a box or a click, by a Segment Anything model."""
