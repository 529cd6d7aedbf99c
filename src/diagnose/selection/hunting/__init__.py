"""Which unlabelled images are likeliest to be of one rare class. It knows numbers alone, and no text."""
