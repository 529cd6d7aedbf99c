"""What Prefect and DVC add to a round, with `diagnose serve` running: python benchmarks/pipeline_overhead.py"""

import os
import statistics
import tempfile
from pathlib import Path

from diagnose.service.connection import connect

os.environ["PREFECT_LOGGING_LEVEL"] = "CRITICAL"
connect()()

from common import hardware, timed  # noqa: E402
from PIL import Image  # noqa: E402

from diagnose import Project  # noqa: E402
from diagnose.data.phantom import phantom_arrays  # noqa: E402
from diagnose.data.scenario import load_scenario  # noqa: E402
from diagnose.data.splits import draw_split  # noqa: E402
from diagnose.flows.project import next_round  # noqa: E402
from diagnose.flows.simulate import simulate  # noqa: E402
from diagnose.jobs import BatchRequest, Machine, Simulation  # noqa: E402
from diagnose.learning.settings import LearnerSettings  # noqa: E402
from diagnose.loop import Loop  # noqa: E402
from diagnose.project.storage.history import History  # noqa: E402
from diagnose.selection.registry import strategy_class  # noqa: E402

ROUNDS, LEARNER = 20, LearnerSettings(input_size=32)


def prefect_seconds(root: Path) -> float:
    """The flow's time for more rounds less that for none, against the same in the plain loop."""
    job, machine = Simulation(learner=LEARNER, budget=5, rounds=0), Machine(cache_dir=root / "cache")
    _, none, many = (
        timed(lambda count=count: simulate(job.changed(rounds=count), root / "out", machine))[1]
        for count in (0, 0, ROUNDS)
    )
    loop = Loop(draw_split(load_scenario("phantom"), root, 0), LEARNER, cache_dir=root / "loop")
    strategy = strategy_class(job.strategy)()
    _, plain = (  # the first turn computes the features
        timed(lambda count=count: [played.scores for played in loop.play(strategy, count, 5)])[1]
        for count in (0, ROUNDS)
    )
    return (many - none - plain) / ROUNDS


def dvc_seconds(root: Path) -> list[float]:
    """`dvc add`, the commit and the tag of each round of a live project."""
    (root / "images").mkdir()
    for number, pixels in enumerate(phantom_arrays()["train_images"][:100]):
        Image.fromarray(pixels).save(root / f"images/{number}.png")
    Project.create(
        root / "project",
        images=root / "images",
        classes=["a"],
        encoder=LEARNER.encoder_name,
        input_size=LEARNER.input_size,
    )
    seal, times = History.seal_rounds, []
    History.seal_rounds = lambda *given: times.append(timed(lambda: seal(*given))[1])
    rounds = []
    for _ in range(5):
        next_round(root / "project", BatchRequest(force=True))
        rounds.append(sum(times) - sum(rounds))
    return rounds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        prefect, dvc = prefect_seconds(Path(folder)), statistics.median(dvc_seconds(Path(folder)))
    print(f"{hardware()}\nPrefect: {prefect:.2f} s a round. DVC and git: {dvc:.2f} s a round.")
