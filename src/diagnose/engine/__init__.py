"""The round, written once, and the runner that caches its steps."""
