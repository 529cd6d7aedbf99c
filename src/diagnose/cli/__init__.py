"""Argument parsing and messages."""

import gc

# Importing torch and Prefect makes a million lasting objects, which the default would search for cycles over and over.
gc.set_threshold(50_000)
