"""Takes labels in from tables, folders and other tools."""
