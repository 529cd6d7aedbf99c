"""Looks into a project: like images, a model's reasons, and other encoders."""

MOST_ON_THE_MAP = 20_000
