"""Scores and their intervals, folds, and significance."""
