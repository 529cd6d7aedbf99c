"""Tells the user what an archive was found to hold."""

from collections import Counter

from diagnose.base.text import bullets, counted, first_few
from diagnose.imaging.limits import NEEDS_SERIES
from diagnose.project.state import State
from diagnose.project.storage.index.database import describe_oddities

_SLICES_OF_A_SERIES = 5


def describe_contents(state: State) -> list[str]:
    """Returns a headline, and then whatever was left out, split, found twice or not taken for a patient."""
    index = state.folder.index
    patients = f" of {counted(state.patients.count(), 'patient')}" if state.patients else ""
    lines = [
        f"Read {state.settings.counted(len(state.items))}{patients}: {len(state.training):,} labelled, "
        f"{len(state.pool):,} in the pool, {len(state.split.barred):,} kept for testing."
    ]
    problems = [f"{path}: {reason}" for path, reason in index.problems().items()]
    if problems:
        lines.append(f"Left out {counted(len(problems), 'unreadable file')}:\n{bullets(problems)}")
    lines += (
        describe_oddities(index.oddities()) if state.settings.unit == "series" else _if_like_series(state, problems)
    )
    if twice := [f"{path} is {first}" for path, first in state.duplicates.items()]:
        duplicates = counted(len(twice), "duplicate, which counts", "duplicates, which count")
        lines.append(f"Found {duplicates} once:\n{bullets(twice)}")
    if copies := [first_few([state.items[key].path for key in group]) for group in state.copies]:
        lines.append(
            f"Found {counted(len(copies), 'group')} of near-duplicates. Each is offered once, and stays on one "
            f"side of the split:\n{bullets(copies, 5)}"
        )
    if state.conflicts:
        lines.append(f"These near-duplicates have labels that differ:\n{bullets(_conflict_lines(state))}")
    if shared := sorted(state.items[key].path for key in state.patients.shared):
        lines.append(f"Several patients hold these same pictures, which do not make them one:\n{bullets(shared)}")
    return lines + state.patients.notes


def _conflict_lines(state: State) -> list[str]:
    """A line for each group, which names one image for each of its labels."""
    labels, items = state.labels, state.items
    by_label = ({labels[key].label: items[key].path for key in group if key in labels} for group in state.conflicts)
    return [", but ".join(f"{path} is {label}" for label, path in paths.items()) for paths in by_label]


def _if_like_series(state: State, problems: list[str]) -> list[str]:
    sizes = Counter(item.files[0].series for item in state.items.values() if item.files[0].series).values()
    slices = [size for size in sizes if size >= _SLICES_OF_A_SERIES]
    volumes = sum(line.endswith(NEEDS_SERIES) for line in problems)
    signs = []
    if slices:
        signs.append(f"{sum(slices):,} images are slices of {len(slices):,} series")
    if volumes:
        signs.append(counted(volumes, "file is a volume or a clip", "files are volumes or clips"))
    advice = "To label each as a whole, start a project with --unit series."
    return [f"This looks like an archive of series: {', and '.join(signs)}. {advice}"] if signs else []
