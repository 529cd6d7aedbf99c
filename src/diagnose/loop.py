"""The simulation without Prefect or DVC, for notebooks and benchmarks."""

from diagnose.engine.loop import Loop, Round

__all__ = ["Loop", "Round"]
