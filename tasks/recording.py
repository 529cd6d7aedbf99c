"""The uncached task that writes a simulation's results. DVC deletes them before every run."""

from pathlib import Path

import numpy as np

from diagnose.base.files import write
from diagnose.data.dataset import KnownLabels
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import ScenarioSplit
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace
from diagnose.engine.runs import Run, remove_rounds_after, round_folder, write_sets
from diagnose.imaging.contact_sheets import MAX_TILES, contact_sheet
from diagnose.imaging.ids import id_list
from diagnose.jobs import Simulation
from diagnose.learning.head import ClassificationWithOod
from diagnose.selection.registry import strategy_class
from diagnose.selection.strategy import Need

_SETTINGS = {"rounds", "budget", "learner", "final_learner", "selection", "on_validation"}


def record_run(
    workspace: Workspace,
    job: Simulation,
    *,
    split: Ref,
    history: list[tuple[Ref, dict[str, float]]],
    notes: list[str],
    out: Path,
) -> Run:
    """`history` has each round's answers and scores."""
    drawn = workspace.store.get(split, ScenarioSplit)
    scenario = load_scenario(job.scenario, job.data_dir)
    task = ClassificationWithOod(len(drawn.classes))
    start = len(drawn.start.ids)
    rows: list[dict[str, object]] = []
    metrics: list[dict[str, float]] = []
    for number, (answers_ref, scores) in enumerate(history):
        answers = workspace.store.get(answers_ref, KnownLabels)
        new = answers.where(np.arange(len(rows), len(answers.ids)))
        rows += [
            {"id": key, "label": label, "on_target": int(on_target), "round": number}
            for key, label, on_target in zip(
                id_list(new.ids), task.labels(new.targets, drawn.classes), new.on_target, strict=True
            )
        ]
        write_sets(round_folder(out, number), rows, ("id", "label", "on_target", "round"))
        id_picks = int(answers.on_target[start:].sum())
        counts = {"labeled": len(rows), "id_picks": id_picks, "ood_picks": len(rows) - start - id_picks}
        metrics.append({"round": number, **counts, **scores})
    remove_rounds_after(out, len(history) - 1)
    picked = answers.where(np.arange(start, len(answers.ids))[:MAX_TILES])
    pictures = drawn.images.pictures(picked.ids)
    write(
        out / "picks.png", contact_sheet(pictures, marked=list(~picked.on_target), tile=32, columns=min(job.budget, 30))
    )
    run = Run(
        scenario=scenario.name,
        description=scenario.description,
        synthetic=scenario.synthetic or any(name in ("phantom", "phantom-3d") for name in scenario.sources),
        strategy=job.strategy,
        oracle=Need.TRUTH in strategy_class(job.strategy).needs,
        seed=job.seed,
        settings=job.model_dump(mode="json", include=_SETTINGS),
        metrics=metrics,
        notes=list(dict.fromkeys(notes)),
    )
    run.save(out)
    return run
