"""Curves, penalty matrices and contact sheets."""
