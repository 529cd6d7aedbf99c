"""Hands a model over in forms that need none of this package."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import torch
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_json
from diagnose.base.markdown import markdown_text
from diagnose.base.progress import working
from diagnose.base.text import counted
from diagnose.data.labels import ID_FROM
from diagnose.evaluation.gate_scores import gate_table
from diagnose.imaging.reading import PLURALS
from diagnose.jobs import Machine
from diagnose.learning.encoders.names import embeddings_in, without_folders
from diagnose.learning.model import TrainedNetwork
from diagnose.problems.parts.source_trust import trust_text
from diagnose.problems.registry import PROBLEMS
from diagnose.problems.stored_model import MODEL_FORMAT, StoredModel
from diagnose.project.exporting.bundling import PACKAGE, bundle_code, bundled_name
from diagnose.project.exporting.graphs import Graph, to_onnx
from diagnose.project.exporting.steps import preprocessing_steps
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.predicting.choosing import (
    ModelSource,
    Train,
    choose_with_thresholds,
    newly_trained,
    weights_dir_for,
)
from diagnose.project.predicting.thresholds import Wanted, parse_sensitivities, threshold_lines, with_sensitivities
from diagnose.project.storage.history import MODEL

N = TypeVar("N", bound=TrainedNetwork)

_HALVES = ("parts", "pooling")  # the files of a model that sees every part


def export_model(
    source: ModelSource, out: Path, *, number: int | None, machine: Machine, train: Train, sensitivity: Wanted = None
) -> StoredModel:
    """Writes the export into the folder `out`, and returns the model that it is of."""
    _check_folder(out)
    if isinstance(source, Path) and source.resolve().parent == out.resolve():
        raise UserError(f"{out} holds the model itself. Name another folder with --out.")
    if isinstance(source, ProjectFolder) and number is None and not source.local_setting("round"):
        _check_encoder((source.settings.final_learner or source.settings.learner).encoder_name)
    model = choose_with_thresholds(source, number, train, parse_sensitivities(sensitivity))
    _check_encoder(model.classifier.encoder)
    _write_export(model, out, weights_dir_for(source, machine))
    return model


def keep_model(trained: ProjectModel, machine: Machine, shares: Mapping[str, float]) -> Path:
    """Leaves the export of a model of all labels in the project, and returns where it is."""
    folder = trained.state.folder
    out = folder.root / "model"
    _check_folder(out)
    model = with_sensitivities(newly_trained(trained), shares)
    if model.classifier.on_embeddings:
        for file in (*out.glob("*.onnx"), out / "model.json", out / "README.md"):  # of an earlier encoder's model
            file.unlink(missing_ok=True)
        model.save(out / MODEL)
    else:
        _write_export(model, out, weights_dir_for(folder, machine))
    return out


def _check_encoder(name: str) -> None:
    if embeddings_in(name):
        raise UserError(
            "A model on your own embeddings holds no network, so it has no export that takes pixels. Use "
            "`diagnose predict --embeddings`, or change to a network with `diagnose encoders PROJECT --use`."
        )


def _check_folder(out: Path) -> None:
    if out.exists() and not (out / MODEL).exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} holds other files, which the export could overwrite. Name an empty folder.")


def _write_export(model: StoredModel, out: Path, weights_dir: Path | None) -> None:
    model = model.with_encoder(weights_dir)
    shared = replace(
        model,
        classifier=_without_local_paths(model.classifier),
        pool_model=model.pool_model and _without_local_paths(model.pool_model),
        networks={name: _without_local_paths(network) for name, network in model.networks.items()},
    )
    shared.save(out / MODEL)
    description = _description(model)
    for name in [*_network_names(), *_HALVES]:
        (out / f"{name}.onnx").unlink(missing_ok=True)
    for name, graph in _graphs(model, weights_dir).items():
        working(f"Writing {name}.onnx")
        write(out / f"{name}.onnx", to_onnx(graph, description))
    write_json(out / "model.json", description)
    bundle_code(model.output, out)
    write(out / "README.md", _model_card(shared))


def _graphs(model: StoredModel, weights_dir: Path | None) -> dict[str, Graph]:
    """Returns what goes into each ONNX file."""
    module, size, answer = model.module(weights_dir), model.classifier.input_size, model.output.onnx_output
    graphs = {"model": Graph.of_images(module, _input_shape(model), [answer, "p_id"])}
    if model.classifier.over_parts:
        describe, pool = module.halves()
        channels, width = model.classifier.weights["head.mean"].shape[1:]
        graphs["model"] = graphs["model"].with_any_parts(channels)
        graphs["parts"] = Graph.of_images(describe, [size, size, 3], ["features"])
        example = torch.zeros(2, 3, channels, width)
        graphs["pooling"] = Graph(pool, "features", example, {0: "n", 1: "parts"}, [answer, "evidence"])
    for name, network in model.networks.items():
        graphs[name] = Graph.of_images(network.module(), network.input_shape, [network.onnx_output])
    return graphs


def _without_local_paths(network: N) -> N:
    return replace(network, encoder=network.encoder and without_folders(network.encoder))


def _network_names() -> list[str]:
    """Returns the name of every further network that any problem has."""
    return [name for problem in PROBLEMS.values() for name in problem.networks]


def _input_shape(model: StoredModel) -> list[int]:
    size = model.classifier.input_size
    return [size, size, 3 * model.reading.pictures]


def _description(model: StoredModel) -> dict[str, object]:
    """Returns model.json. It has the same keys for every problem: a network that this model lacks has no plan."""
    plans = {name: asdict(network.plan) for name, network in model.networks.items()}
    return {
        "version": MODEL_FORMAT,
        "origin": model.origin,
        "task": model.problem.name,
        "output_format": bundled_name(model.output),
        **asdict(model.output),
        "calibration": model.calibration and asdict(model.calibration),  # which model.onnx applies
        "ood_below_p_id": ID_FROM,
        "networks": list(plans),
        **{name: plans.get(name) for name in _network_names()},
        "input_size": model.classifier.input_size,
        **model.reading._asdict(),
        "over_parts": model.classifier.over_parts,
        "input": {"name": "images", "dtype": "uint8", "shape": ["n", *_input_shape(model)]},
        "outputs": {model.output.onnx_output: ["n", model.classifier.outputs - 1], "p_id": ["n"]},
        "preprocessing": preprocessing_steps(model),
        "warnings": model.warnings,
    }


def _model_card(model: StoredModel) -> str:
    """Returns the export's README. A problem may have a card.md in its package, which extends model_card.md."""
    problem_folder = str(files(type(model.problem).__module__))
    loader = FileSystemLoader([problem_folder, Path(__file__).parent])
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(text=markdown_text, counted=counted)
    environment.globals.update(gate_table=gate_table, trust_text=trust_text)
    if model.scoring and model.evaluation:
        model = replace(model, evaluation=model.scoring.withhold(model.evaluation))
    card = environment.select_template(["card.md", "model_card.md"]).render(
        **vars(model),
        threshold_lines=threshold_lines(model),
        steps=preprocessing_steps(model),
        plural=PLURALS[model.reading.unit],
        package=PACKAGE,
        release=version("diagnose-al"),
    )
    return card.rstrip() + "\n"
