"""What the labelling server does for masks: overlays, files for editors, and the protocol of MONAI Label."""
