"""Trains and picks the next batch while the open one is read, so that nobody waits between them."""
