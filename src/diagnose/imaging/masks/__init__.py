"""Masks: uint8 [frames, rows, columns] on their image's own grid, with 0 for the background and 1, 2, … for classes.

A file is read as `layers` (`formats`), which get the classes' numbers (`values`) and become one mask on their
image (`placing`). Exported models carry `grid`, `image`, `plan`, `symmetry`, `writing` and `dicom_writing`.
"""

UNJUDGED = 255  # the value of a voxel that nobody has judged: it is neither trained on nor scored
BACKGROUND, IGNORE = "background", "ignore"  # what users and their files call 0 and UNJUDGED
