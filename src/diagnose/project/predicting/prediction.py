"""Labels a folder or a PACS with a trained model."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from diagnose.base.config import distinct
from diagnose.base.devices import resolve_device
from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.base.text import bullets, counted, first_left_out
from diagnose.imaging.archives.archive import Archive, Place
from diagnose.imaging.archives.folders import Listing, matching
from diagnose.imaging.archives.opening import open_archive
from diagnose.jobs import Machine
from diagnose.problems.parts.outputs import (
    NO_PLACE_FOR_TABLE,
    OutputFormat,
    OutputRequest,
    PredictedItem,
    Row,
)
from diagnose.problems.stored_model import StoredModel, problem_of_file
from diagnose.project.embeddings.answering import check_embeddings, predict_from_embeddings
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.study_tables import studies_to_predict
from diagnose.project.predicting.choosing import ModelSource, Train, choose_with_thresholds, weights_dir_for
from diagnose.project.predicting.geojson import geojson_folder, write_geojson
from diagnose.project.predicting.items import ItemReader
from diagnose.project.predicting.loading import running_model
from diagnose.project.predicting.thresholds import Wanted, parse_sensitivities


@dataclass(frozen=True)
class PredictionTable:
    model: StoredModel
    columns: list[str]
    rows: list[Row]
    left_out: dict[str, str]  # the reason for each file
    geojson: Path | None = None  # the folder that has a file for each slide

    @property
    def notes(self) -> list[str]:
        lines = [f"{path}: {reason}" for path, reason in self.left_out.items()]
        return [f"Left out {counted(len(lines), 'file')}:\n{bullets(lines)}"] if lines else []


def output_type(source: ModelSource) -> type[OutputFormat]:
    """Returns the kind of output that the source's models give, without choosing or training one."""
    return (source.settings.problem if isinstance(source, ProjectFolder) else problem_of_file(source)).output


def predict_images(
    source: ModelSource,
    images: Place,
    request: OutputRequest,
    *,
    number: int | None,
    machine: Machine,
    train: Train,
    sensitivity: Wanted = None,
    studies: Path | None = None,
    embeddings: Sequence[Path] = (),
) -> PredictionTable:
    """Returns the rows of the items among the images, and writes what the request asks for.

    `studies` is a table that gives each file its study. `embeddings` are those of the images, for a model that runs
    on such, where the project's own lack them.
    """
    _check_request(source, images, request)
    check_embeddings(embeddings)
    model = choose_with_thresholds(source, number, train, parse_sensitivities(sensitivity))
    output, device = model.output, resolve_device(machine.device)
    project = source if isinstance(source, ProjectFolder) else None
    with tempfile.TemporaryDirectory() as catalogue:
        archive = open_archive(images, Path(catalogue), project.settings.pacs if project else None)
        listing = _listed(project, archive)
        joined = studies_to_predict(project, archive, sorted(listing.files), studies)
        if model.classifier.on_embeddings or embeddings:
            items, left_out = predict_from_embeddings(model, project, images, joined, embeddings, machine)
        else:
            items, left_out = _predict_items(model, archive, listing, joined, device, weights_dir_for(source, machine))
        networks = {name: network.loaded(device) for name, network in model.networks.items()}
        rows = output.rows(items, networks, request, left_out)
        columns = distinct([*output.columns, *output.row(items[0])])  # some are there only for some kinds of item
        if isinstance(images, str):
            columns = [*columns, "address"]
            rows = [row | {"address": archive.locate(str(row["path"]))} for row in rows]
    geojson = None
    if request.out:
        write_csv(output.table_file(request.out), columns, rows)
        folder = geojson_folder(output.table_file(request.out))
        rows_at = defaultdict(list)
        for row in rows:
            rows_at[row["path"]].append(row)
        answers = ((item, output.joined(item, rows_at[item.path])) for item in items if item.path in rows_at)
        geojson = folder if write_geojson(folder, answers, output) else None
    return PredictionTable(model, columns, rows, left_out, geojson)


def _check_request(source: ModelSource, images: Place, request: OutputRequest) -> None:
    if isinstance(images, Path) and not images.is_dir():
        raise UserError(f"{images} is a file. Name its folder." if images.exists() else f"There is no folder {images}.")
    if request.out and isinstance(source, ProjectFolder):
        reserved = [source.root.resolve() / name for name in ("rounds", "masks")]
        if any(map(request.out.resolve().is_relative_to, reserved)):
            raise UserError(NO_PLACE_FOR_TABLE.format(out=request.out))
    output_type(source).check_request(request, images)


def _listed(project: ProjectFolder | None, archive: Archive) -> Listing:
    """Where files are joined, the project's `not_images` hold too, since they settle which series is a channel."""
    listing = archive.list()
    if project and project.settings.reading.is_grouped:
        for path in matching(listing.files, project.settings.not_images):
            del listing.files[path]
    return listing


def _predict_items(
    model: StoredModel,
    archive: Archive,
    listing: Listing,
    studies: dict[str, str],
    device: torch.device,
    weights_dir: Path | None,
) -> tuple[list[PredictedItem], dict[str, str]]:
    """Returns the items in the order of their paths, and the reason for each file that was left out."""
    running = running_model(model, model.module(weights_dir), device)
    reader = ItemReader(archive.files, model.reading, running.size, archive.threads, studies)
    items = sorted(reader.predict(reader.read(sorted(listing.files)), running), key=lambda item: item.path)
    left_out = listing.failed | reader.left_out
    if not items:
        first = first_left_out(left_out)
        raise UserError(f"There is no readable image in {archive.place}.{first}")
    return items, left_out
