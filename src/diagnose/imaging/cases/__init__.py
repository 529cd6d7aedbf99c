"""An item as a whole: its parts, which are slices, frames, views or tiles, and the channels of each part."""
