"""The Prefect flows. Each round of a simulation or a project runs the tasks of `diagnose.tasks.pipeline` in order:

build the dataset → train → embed gradients → build the kernel → select → record
"""
