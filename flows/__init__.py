"""The Prefect flows. `play` in simulate.py and in project.py runs the tasks of `diagnose.tasks.pipeline` in order:

build the dataset → train → embed gradients → build the kernel → select → record
"""
