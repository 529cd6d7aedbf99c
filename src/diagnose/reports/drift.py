"""What is said of drift, and its page."""

from dataclasses import asdict
from pathlib import Path

from diagnose.base.blocks import MOST_ROWS, Paragraph, Text, TextTable
from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv, write_json
from diagnose.base.progress import warn
from diagnose.base.text import agreeing, bullets, counted
from diagnose.engine.runner import Runner
from diagnose.imaging.archives.archive import Place
from diagnose.imaging.contact_sheets import data_url, png_bytes
from diagnose.imaging.preprocessing import middle_slice
from diagnose.project.drift.judging import Drift, JudgedImage, judge_place
from diagnose.project.drift.verdict import (
    FEWEST_IMAGES,
    FEWEST_KNOWN_PATIENTS,
    FEWEST_PATIENTS,
    LEAST_SHIFT,
    LEVEL,
    DriftSummary,
    Sign,
)
from diagnose.project.folder import ProjectFolder
from diagnose.project.settings import ProjectSettings
from diagnose.project.updating import update_project
from diagnose.reports.pages import render

FOLDER, PAGE, TABLE, FIGURES = "drift", "drift.html", "drift.csv", "drift.json"
_SIGNS: dict[Sign, str] = {
    "features": "have a look in common that the archive lacks",
    "refused": "are refused more often than usual",
    "classes": "get other classes than usual",
}
_LEGEND = (
    "Usual is what a random sample of the archive gets from a model that has not seen its patients. The shift in "
    f"features is 0 for more images of the same kind, and counts from {LEAST_SHIFT}. Classes are shares of the images "
    "that are not refused, by the quick probe that picks, so `predict` may give others. A row has drifted if its "
    f"difference is large, and p, the chance of one as large without any drift, is below {LEVEL}."
)
_ADVICE = "The model's scores may not hold for them. Look at the most unusual, and label some before you rely on it."


def report_drift(
    folder: ProjectFolder, place: Place, out: Path | None, run: Runner, studies: Path | None = None
) -> tuple[Drift, Path]:
    """Judges the images there, writes the files into `out`, and returns the drift with its page."""
    out = out or folder.root / FOLDER
    _check_places(folder, place, out)
    with folder.locked():
        drift = judge_place(run.uncached(update_project, folder), place, run, studies)
    if left_out := [f"{path}: {reason}" for path, reason in drift.left_out.items()]:
        warn(f"Left out {counted(len(left_out), 'file')}:\n{bullets(left_out)}")
    return drift, write_drift(folder, drift, out)


def write_drift(folder: ProjectFolder, drift: Drift, out: Path) -> Path:
    """Writes the page, the table of images and the figures, and returns the page."""
    verdict, *blocks = drift_text(drift.summary, folder.settings)
    tiles = [(image, data_url(png_bytes(middle_slice(pixels)))) for image, pixels in drift.shown]
    title = f"Drift of new images from {folder.root.resolve().name}"
    write(out / PAGE, render("drift.html", title=title, verdict=verdict, blocks=blocks, tiles=tiles, table=TABLE))
    write_csv(out / TABLE, list(JudgedImage.__annotations__), drift.images)
    write_json(out / FIGURES, drift_record(drift, out / PAGE))
    return out / PAGE


def drift_record(drift: Drift, page: Path) -> dict[str, object]:
    """Returns what `diagnose drift --json` prints."""
    return asdict(drift.summary) | {"unusual": [image for image, _ in drift.shown], "page": str(page)}


def drift_text(summary: DriftSummary, settings: ProjectSettings) -> list[Text]:
    """Returns the verdict, the figures behind it, and what they rest on."""
    blocks: list[Text] = [drift_verdict(summary, settings)]
    if summary.refused:
        blocks.append(drift_table(summary))
    if summary.images:
        blocks.append(drift_basis(summary, settings))
    return [*blocks, _ADVICE] if summary.signs else blocks


def drift_verdict(summary: DriftSummary, settings: ProjectSettings) -> Paragraph:
    if not summary.images:
        own = "These are the project's own images. To judge some that were added, name a folder that has no label yet."
        return Paragraph("No drift.", own)
    if summary.signs:
        return Paragraph("Drift.", f"The new images {', and '.join(_SIGNS[sign] for sign in summary.signs)}.")
    if summary.verdict == "no drift":
        return Paragraph("No drift.", "The new images look like those that the model knows.")
    if summary.known_patients < FEWEST_KNOWN_PATIENTS:
        lack = f"the images of {FEWEST_KNOWN_PATIENTS} patients in the project, which has {summary.known_patients}"
    else:
        lack = f"{settings.counted(FEWEST_IMAGES)} of {FEWEST_PATIENTS} patients among the new ones"
        if summary.are_patients_guessed and summary.images >= FEWEST_IMAGES:
            lack += ". If they are of more, give each patient a folder"
    return Paragraph("Too few to tell.", f"Drift needs at least {lack}.")


def drift_table(summary: DriftSummary) -> TextTable:
    """Returns the figures. The classes whose shares have changed most come first."""

    def row(name: str, new: str, usual: str, p: float, has_drifted: bool) -> list[str]:
        if summary.verdict == "too few to tell":
            return [name, new, usual, "", "unknown"]
        return [name, new, usual, f"{p:.3f}" if p >= 0.001 else "below 0.001", "yes" if has_drifted else "no"]

    rows = []
    if refused := summary.refused:
        rows.append(row("Share refused", f"{refused.new:.0%}", f"{refused.usual:.0%}", refused.p, refused.is_drift))
    if features := summary.features:
        rows.append(row("Shift in features", f"{max(features.size, 0):.3f}", "0", features.p, features.is_drift))
    for shift in sorted(summary.classes, key=lambda shift: -abs(shift.new - shift.usual)):
        rows.append(row(f"Class {shift.name}", f"{shift.new:.0%}", f"{shift.usual:.0%}", shift.p, shift.is_drift))
    table = TextTable(["Measure", "New", "Usual", "p", "Drifted"], rows, legend=[_LEGEND])
    return table.first(MOST_ROWS, f"{FIGURES} lists all.")


def drift_basis(summary: DriftSummary, settings: ProjectSettings) -> str:
    """Returns what was compared with what."""
    new = ("a random " if summary.is_sample else "") + settings.counted(summary.images)
    patients = counted(summary.patients, "patient")
    if summary.are_patients_guessed:
        patients += ", as guessed from names and looks,"
    sentence = f"Compared {new} of {patients} with {summary.known_images:,} of the project's."
    if own := summary.own_images:
        sentence += f" Passed over {own:,} that {agreeing(own, 'is', 'are')} in the project already."
    return sentence


def _check_places(folder: ProjectFolder, place: Place, out: Path) -> None:
    if isinstance(place, Path) and not place.is_dir():
        raise UserError(f"{place} is a file. Name its folder." if place.exists() else f"There is no folder {place}.")
    reserved = [folder.linked("images"), folder.linked("test_images"), folder.root / "rounds"]
    if out.is_file() or any(each and out.resolve().is_relative_to(each.resolve()) for each in reserved):
        raise UserError(f"{out} is a file, or lies among the project's images or rounds. Name a folder with --out.")
