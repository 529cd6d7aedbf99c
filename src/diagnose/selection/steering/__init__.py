"""Lets a machine's suggestions steer a batch: away from junk, and toward every class."""
