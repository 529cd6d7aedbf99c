"""Joins stacks to items: the channels of a case, and the views of a study."""
