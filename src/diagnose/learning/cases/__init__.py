"""Models that see every part of an item, and keep a finding that shows in only a few."""
