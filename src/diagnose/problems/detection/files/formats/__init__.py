"""Each format of boxes, read and written. A reader gives what the file says, and opens no image."""
