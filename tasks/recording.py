"""What the task `record` writes of a simulation."""

from pathlib import Path

import numpy as np

from diagnose.base.files import write
from diagnose.data.labels import OOD
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import ScenarioSplit
from diagnose.engine.runs import Run, remove_rounds_after, round_folder, write_sets
from diagnose.imaging.contact_sheets import MAX_TILES, contact_sheet
from diagnose.imaging.ids import id_list
from diagnose.jobs import Simulation
from diagnose.loop import Round
from diagnose.selection.registry import strategy_class
from diagnose.selection.strategy import Need

_SETTINGS = {"rounds", "budget", "learner", "final_learner", "selection", "on_validation"}


def record_run(job: Simulation, split: ScenarioSplit, rounds: list[Round], out: Path) -> Run:
    """Writes each round's sets, the sheet of the picks and the metrics, and returns the record of the run."""
    _write_sets(split, rounds, out)
    answers, start = rounds[-1].answers, len(split.start.ids)
    picked = answers.where(np.arange(start, len(answers.ids))[:MAX_TILES])
    pictures = split.images.pictures(picked.ids)
    sheet = contact_sheet(pictures, marked=list(~picked.on_target), tile=32, columns=min(job.budget, 30))
    write(out / "picks.png", sheet)
    scenario = load_scenario(job.scenario, job.data_dir)
    batches = [played.pipeline.select() for played in rounds]
    run = Run(
        scenario=scenario.name,
        description=scenario.description,
        synthetic=scenario.synthetic or any(name in ("phantom", "phantom-3d") for name in scenario.sources),
        strategy=job.strategy,
        oracle=Need.TRUTH in strategy_class(job.strategy).needs,
        seed=job.seed,
        settings=job.model_dump(mode="json", include=_SETTINGS),
        metrics=[_metrics(played, start) for played in rounds],
        notes=list(dict.fromkeys(note for batch in batches if batch for note in batch.notes)),
    )
    run.save(out)
    return run


def _write_sets(split: ScenarioSplit, rounds: list[Round], out: Path) -> None:
    labels = [*split.classes, OOD]
    rows: list[dict[str, object]] = []
    for played in rounds:
        new = played.answers.where(np.arange(len(rows), len(played.answers.ids)))
        for key, target, on_target in zip(id_list(new.ids), new.targets, new.on_target, strict=True):
            rows.append({"id": key, "label": labels[target], "on_target": int(on_target), "round": played.number})
        write_sets(round_folder(out, played.number), rows, ("id", "label", "on_target", "round"))
    remove_rounds_after(out, rounds[-1].number)


def _metrics(played: Round, start: int) -> dict[str, float]:
    is_id = played.answers.on_target[start:]
    counts = {"labeled": len(played.answers.ids), "id_picks": int(is_id.sum()), "ood_picks": int((~is_id).sum())}
    return {"round": played.number, **counts, **played.scores}
