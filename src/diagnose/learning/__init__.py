"""Encoders, learners, objectives and metrics."""
