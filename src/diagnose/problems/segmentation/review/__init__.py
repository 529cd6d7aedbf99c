"""What helps a reader to judge a mask: its preview, and the slices that are worth a look."""
