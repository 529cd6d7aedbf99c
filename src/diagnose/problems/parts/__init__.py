"""The base class of each part of a problem, and the records that the parts share."""
