"""Masks: uint8 [frames, rows, columns] on their image's own grid, with 0 for the background and 1, 2, … for classes.

Exported models carry `grid`, `plan`, `sliding` and `writing`, which so import nothing but the image readers.
"""

UNJUDGED = 255  # the value of a voxel that nobody has judged: it is neither trained on nor scored
