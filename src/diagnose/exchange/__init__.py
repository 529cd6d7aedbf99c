"""What comes in and goes out: label tables, Label Studio, data sets and models."""
