"""The Prefect flows. `play` in simulate.py and in project.py runs the tasks of `diagnose.tasks.pipeline` in order:

build the dataset → train → embed gradients → build the kernel → select → record
"""

import os

from diagnose.base.environment import collect_garbage_rarely

if "PREFECT__FLOW_RUN_ID" in os.environ:  # a worker has started this process for one run
    collect_garbage_rarely()
