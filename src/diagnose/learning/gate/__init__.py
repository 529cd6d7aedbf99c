"""The gate, which tells ID images from junk."""
