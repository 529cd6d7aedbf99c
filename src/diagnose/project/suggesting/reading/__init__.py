"""Reads a machine's answers from tables, Python and class folders, and checks them."""
