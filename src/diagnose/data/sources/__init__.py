"""Labelled image collections on disk: public sets, npz files, and folders with a table."""
