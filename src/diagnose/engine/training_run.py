"""One run of `diagnose train`: divide the data, pre-train, train at each λ, test the best, and record it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.errors import UserError
from diagnose.base.files import write, write_json
from diagnose.base.steps import Step
from diagnose.data.sources import training_data
from diagnose.data.sources.collections import Division
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.imaging.contact_sheets import overlay_sheet
from diagnose.imaging.reading import Reading
from diagnose.jobs import Machine
from diagnose.jobs.training import ALL_LABELS, Comparison, Training
from diagnose.learning import few_labels
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.few_labels import NEEDS_POOL, ExampleMasks, Tested, TrainingResult, TrainingSetup
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.learning.settings import MaskSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.learning.training_metrics import METRICS_FORMAT, TrainingFigures, TrainingMetrics
from diagnose.problems.parts.file_trainer import FileTrainer
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.stored_model import StoredModel

_LEAST_SIZE = 64  # below it, a pretrained encoder's last stage is one pixel

divide_data = Step.of(training_data.divide_data, "Dividing the data")
pretrain = Step.of(few_labels.pretrain, "Pre-training the network")
train_network = Step.of(few_labels.train_network, "Training the network")
fit_probe = Step.of(few_labels.fit_probe, "Fitting the probe")
score_network = Step.of(few_labels.score_network, "Scoring the network")


class _Outcome(NamedTuple):
    task: str
    figures: TrainingFigures
    examples: ExampleMasks | None
    model: StoredModel | None


@dataclass(frozen=True)
class ArrayInput:
    """Images whose answers are arrays. They are trained on by the regimen, until a validation set says to stop."""

    data: TrainingData
    class_names: list[str] | None = None  # this and the next are a project's
    reading: Reading | None = None

    def prepare(self, job: Comparison, machine: Machine) -> None:
        """Fetches once what all the workers of a comparison need."""
        if job.regimen.pretrained:
            Pretrained.find(job.regimen.encoder_name, 0, machine.weights_dir)

    def train(self, run: Runner, job: Training, keep_model: bool) -> _Outcome:
        if job.method == "mean-teacher":
            raise UserError("mean-teacher needs a folder of images with masks, or a segmentation project.")
        regimen, uses_vat = job.regimen, job.method in ("vat", "vat-late")
        counts = dict(budget=job.labeled, validation=job.validation, seed=job.seed)
        division = run(divide_data, self.data, with_masks=regimen.head.dense, size=regimen.input_size, **counts)
        parts = run.get(division, Division)
        if uses_vat and not len(parts.pool):
            raise UserError(NEEDS_POOL)
        labeled, validation, pool, test = map(division.part, ("labeled", "validation", "pool", "test"))
        setup = _setup(run, job, parts)

        encoder, pretraining_seconds = None, 0
        if job.method in PRETEXTS:
            result = run(pretrain, setup, job.method, regimen.pretrain_steps, labeled.part("images"), pool, run.device)
            encoder, pretraining_seconds = result.part("weights"), result.content["seconds"]

        trials: dict[float | None, Ref] = {}
        for vat_lambda in job.lambdas if uses_vat else [None]:
            run.stage = job.method if vat_lambda is None else f"{job.method} at λ = {vat_lambda:g}"
            method = dict(encoder_weights=encoder, pool=pool, vat_lambda=vat_lambda, vat_late=job.method == "vat-late")
            trials[vat_lambda] = run(train_network, setup, labeled, validation, run.device, **method)
        scores = {vat_lambda: trial.content["validation_score"] for vat_lambda, trial in trials.items()}
        best_lambda = max(scores, key=scores.__getitem__)
        best = run.get(trials[best_lambda], TrainingResult)

        tested = run.get(run(score_network, setup, trials[best_lambda].part("weights"), test, run.device), Tested)
        probe_score = None
        if setup.starts_from_probe:
            probe = run(fit_probe, setup, labeled, run.device)
            probe_score = run.get(run(score_network, setup, probe, test, run.device), Tested).score
        figures: TrainingFigures = {
            "encoder": regimen.encoder_name,
            "input_size": setup.size,
            "classes": parts.classes,
            "labeled": parts.units,
            "score": setup.head.score_name,
            "test_score": tested.score,
            "probe_test_score": probe_score,
            "validation_labels": len(np.unique(parts.validation.volumes)),
            "validation_score": best.validation_score,
            "lambda": best_lambda,
            "search": [{"lambda": value, "validation_score": score} for value, score in scores.items() if uses_vat],
            "curve": best.curve,
            "steps": best.steps,
            "best_step": best.best_step,
            "converged": best.converged,
            "diverged": best.diverged,
            "seconds": best.seconds + pretraining_seconds,
            "total_seconds": sum(trial.content["seconds"] for trial in trials.values()) + pretraining_seconds,
        }
        model = self._stored_model(run, job, setup, best, parts) if keep_model else None
        return _Outcome(regimen.task, figures, tested.examples, model)

    def _stored_model(
        self, run: Runner, job: Training, setup: TrainingSetup, best: TrainingResult, parts: Division
    ) -> StoredModel:
        """The network as a project would store it, with a gate that knows every image but those of the test."""
        classifier, networks = setup.head.as_networks(setup.regimen.encoder_name, setup.size, best.weights)
        if setup.pretrained:
            blueprints = setup.pretrained.blueprints
            classifier = replace(classifier, blueprints=blueprints, encoder_digest=setup.pretrained.digest)
            networks = {name: replace(network, blueprints=blueprints) for name, network in networks.items()}
        seen = [*parts.labeled.images, *parts.validation.images, *parts.pool]
        return StoredModel(
            problem=job.regimen.problem,
            classifier=classifier,
            gate=few_labels.gate_for(setup, classifier, seen, run.device),
            reading=self.reading or Reading(),
            output=job.regimen.problem.output(**setup.head.output_fields(self.class_names)),
            networks=cast(dict[str, ProblemNetwork], networks),
        )


def _setup(run: Runner, job: Training, parts: Division) -> TrainingSetup:
    """Decides all that the regimen leaves open. Masks keep their size."""
    regimen = job.regimen.changed(precision=resolve_precision(job.regimen.precision, run.device)).with_defaults()
    least = _LEAST_SIZE if regimen.pretrained and not regimen.head.dense else 0
    size = regimen.input_size or max(*parts.labeled.images.shape[1:3], least)
    pretrained = Pretrained.find(regimen.encoder_name, size, run.weights_dir) if regimen.pretrained else None
    return TrainingSetup(regimen, regimen.head(parts.classes), size, pretrained, job.seed)


@dataclass(frozen=True)
class FileInput:
    """A project whose answers are files. Its problem trains on them as in a round."""

    trainer: FileTrainer
    settings: MaskSettings
    model: StoredModel  # which lacks only the problem's own networks

    def prepare(self, job: Comparison, machine: Machine) -> None:
        """Refuses a comparison that cannot be run."""
        if ALL_LABELS in job.methods:
            raise UserError(
                "With mask files, all-labels would leave none to test on. Give the largest --labeled instead."
            )

    def train(self, run: Runner, job: Training, keep_model: bool) -> _Outcome:
        figures, examples, networks = self.trainer.train(run, job.mask_settings(self.settings), job.labeled, job.seed)
        model = replace(self.model, networks=networks) if keep_model else None
        return _Outcome(self.model.problem.name, figures, examples, model)


TrainingInput = ArrayInput | FileInput  # either is sent to the workers of a comparison


def train_once(
    run: Runner, job: Training, data: TrainingInput, out: Path, *, arm: str, keep_model: bool
) -> TrainingMetrics:
    """Trains, tests and records. Returns the content of metrics.json, in which `arm` is the method."""
    task, figures, examples, model = data.train(run, job, keep_model)
    name = "phantom (synthetic)" if job.data == "phantom" else Path(job.data).name
    metrics = TrainingMetrics(version=METRICS_FORMAT, data=name, method=arm, seed=job.seed, task=task, **figures)
    run.record(record_training, out, metrics, examples, model.as_bytes() if model else None)
    return metrics


def record_training(out: Path, metrics: TrainingMetrics, shown: ExampleMasks | None, model: bytes | None) -> None:
    if model:
        write(out / "model.safetensors", model)
    (out / "overlays.png").unlink(missing_ok=True)
    if shown:
        write(out / "overlays.png", overlay_sheet(shown.images, shown.truth, shown.predicted))
    write_json(out / "metrics.json", metrics)
