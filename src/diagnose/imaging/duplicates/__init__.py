"""Finds pictures and volumes that are copies of each other."""
