"""Looks into a project: like images, a model's reasons, and other encoders."""
