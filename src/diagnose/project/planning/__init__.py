"""The plan of the model that a project takes home: what stands, and how the labels revise it."""
