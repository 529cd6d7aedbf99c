"""Pretrained encoders from wherever users have them. `architectures.make_encoder` builds any of them by name."""
