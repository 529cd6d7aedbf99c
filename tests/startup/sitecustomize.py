"""Python runs this first in each process that a test starts, since conftest.py puts its folder on PYTHONPATH.

It does for Dask, DVC, Jupyter and scripts what `collect_garbage_rarely` does for our own processes.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
