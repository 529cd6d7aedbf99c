"""Prefect tasks: thin, cached, references in and out."""
