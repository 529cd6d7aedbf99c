"""The pipeline's steps as Prefect tasks, by name, in `pipeline.py`. What they need in order to run is in `runtime/`."""
