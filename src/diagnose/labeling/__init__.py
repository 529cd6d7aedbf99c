"""The labelling page and Label Studio files."""
