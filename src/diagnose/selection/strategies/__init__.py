"""One strategy, or one family, a module."""
