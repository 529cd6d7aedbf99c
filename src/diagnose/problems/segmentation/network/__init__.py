"""The U-Net: its plan, its training and its masks."""
