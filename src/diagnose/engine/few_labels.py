"""`diagnose train` on arrays: divide them, pre-train, train at each λ, and test the best."""

from dataclasses import dataclass, replace
from typing import Protocol, cast

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.errors import UserError
from diagnose.base.steps import Step
from diagnose.data.sources import training_data
from diagnose.data.sources.collections import Division
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.imaging.reading import Reading
from diagnose.jobs import Machine
from diagnose.jobs.training import Comparison, Training
from diagnose.learning import few_labels
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.few_labels import ExampleMasks, Tested, TrainingResult, TrainingSetup
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.learning.stepping import resolve_precision
from diagnose.learning.training_metrics import TrainingFigures
from diagnose.problems.parts.few_labels import NEEDS_POOL
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.stored_model import StoredModel

divide_data = Step.of(training_data.divide_data, "Dividing the data")
pretrain = Step.of(few_labels.pretrain, "Pre-training the network")
train_network = Step.of(few_labels.train_network, "Training the network")
fit_probe = Step.of(few_labels.fit_probe, "Fitting the probe")
score_network = Step.of(few_labels.score_network, "Scoring the network")


@dataclass(frozen=True)
class TrainingOutcome:
    task: str
    metrics: TrainingFigures
    examples: ExampleMasks | None
    model: StoredModel | None


class TrainingInput(Protocol):
    """Data that `diagnose train` has opened. It is sent to the workers of a comparison."""

    def prepare(self, job: Comparison, machine: Machine) -> None:
        """Refuses a comparison that cannot be run, and fetches once what all its workers need."""

    def train(self, run: Runner, job: Training, *, keep_model: bool) -> TrainingOutcome:
        """Returns how the training went, with its model if that is to be kept."""


@dataclass(frozen=True)
class ArrayInput:
    """Images whose answers are arrays. They are trained on by the regimen, with a validation set."""

    data: TrainingData
    class_names: list[str] | None = None  # this and the next are a project's
    reading: Reading | None = None

    def prepare(self, job: Comparison, machine: Machine) -> None:
        if job.full_regimen.pretrained:
            Pretrained.find(job.full_regimen.encoder_name, 0, machine.weights_dir)

    def train(self, run: Runner, job: Training, *, keep_model: bool) -> TrainingOutcome:
        if job.method == "mean-teacher":
            raise UserError("mean-teacher needs a folder of images with masks, or a segmentation project.")
        division = run(
            divide_data,
            self.data,
            with_masks=job.rules.head(0).dense,
            size=job.regimen.input_size,
            budget=job.labeled,
            validation=job.validation,
            seed=job.seed,
        )
        parts = run.get(division, Division)
        if job.uses_vat and not len(parts.pool):
            raise UserError(NEEDS_POOL)
        setup = _setup(run, job, parts)
        encoder = _pretrained_encoder(run, job, setup, division)
        trials = _trials(run, job, setup, division, encoder)
        scores = {vat_lambda: trial.content["validation_score"] for vat_lambda, trial in trials.items()}
        best_lambda = max(scores, key=scores.__getitem__)
        best = run.get(trials[best_lambda], TrainingResult)

        def tested(weights: Ref) -> Tested:
            return run.get(run(score_network, setup, weights, division.part("test"), run.device), Tested)

        result = tested(trials[best_lambda].part("weights"))
        probe = run(fit_probe, setup, division.part("labeled"), run.device) if setup.starts_from_probe else None
        pretraining_seconds = encoder.content["seconds"] if encoder else 0
        metrics: TrainingFigures = {
            "encoder": setup.regimen.encoder_name,
            "input_size": setup.size,
            "classes": parts.classes,
            "labeled": parts.units,
            "score": setup.head.score_name,
            "test_score": result.score,
            "probe_test_score": tested(probe).score if probe else None,
            "validation_labels": len(np.unique(parts.validation.volumes)),
            "validation_score": best.validation_score,
            "lambda": best_lambda,
            "search": [{"lambda": value, "validation_score": score} for value, score in scores.items() if job.uses_vat],
            "curve": best.curve,
            "steps": best.steps,
            "best_step": best.best_step,
            "converged": best.converged,
            "diverged": best.diverged,
            "seconds": best.seconds + pretraining_seconds,
            "total_seconds": sum(trial.content["seconds"] for trial in trials.values()) + pretraining_seconds,
        }
        model = self._stored_model(run, job, setup, best, parts) if keep_model else None
        return TrainingOutcome(job.problem.name, metrics, result.examples, model)

    def _stored_model(
        self, run: Runner, job: Training, setup: TrainingSetup, best: TrainingResult, parts: Division
    ) -> StoredModel:
        """The network as a project would store it, with a gate that knows every image but those of the test."""
        classifier, networks = setup.head.as_networks(setup.regimen.encoder_name, setup.size, best.weights)
        if setup.pretrained:
            blueprints = setup.pretrained.blueprints
            classifier = replace(classifier, blueprints=blueprints, encoder_digest=setup.pretrained.digest)
            networks = {name: replace(network, blueprints=blueprints) for name, network in networks.items()}
        seen = parts.labeled.images, parts.validation.images, parts.pool
        gate = few_labels.gate_for(setup, classifier, seen, run.device)
        return StoredModel(
            problem=job.problem,
            classifier=classifier,
            gate=gate,
            reading=self.reading or Reading(),
            output=job.problem.output(**job.rules.output_fields(parts.classes, self.class_names)),
            networks=cast(dict[str, ProblemNetwork], networks),
        )


def _setup(run: Runner, job: Training, parts: Division) -> TrainingSetup:
    regimen = job.full_regimen.changed(precision=resolve_precision(job.regimen.precision, run.device))
    head = job.rules.head(parts.classes)
    size = few_labels.input_size(regimen, head, max(parts.labeled.images.shape[1:3]))
    pretrained = Pretrained.find(regimen.encoder_name, size, run.weights_dir) if regimen.pretrained else None
    return TrainingSetup(regimen, head, size, pretrained, job.seed)


def _pretrained_encoder(run: Runner, job: Training, setup: TrainingSetup, division: Ref) -> Ref | None:
    """The result of the method's self-supervised part, if it has one."""
    if job.method not in PRETEXTS:
        return None
    labeled, pool = division.part("labeled").part("images"), division.part("pool")
    return run(
        pretrain, setup, job.method, steps=job.regimen.pretrain_steps, labeled=labeled, pool=pool, device=run.device
    )


def _trials(
    run: Runner, job: Training, setup: TrainingSetup, division: Ref, encoder: Ref | None
) -> dict[float | None, Ref]:
    """The result of the training at each λ. A method without VAT has one, under None."""
    trials: dict[float | None, Ref] = {}
    for vat_lambda in job.lambdas if job.uses_vat else [None]:
        run.stage = job.method if vat_lambda is None else f"{job.method} at λ = {vat_lambda:g}"
        trials[vat_lambda] = run(
            train_network,
            setup,
            labeled=division.part("labeled"),
            validation=division.part("validation"),
            pool=division.part("pool"),
            encoder_weights=encoder.part("weights") if encoder else None,
            vat_lambda=vat_lambda,
            vat_late=job.method == "vat-late",
            device=run.device,
        )
    return trials
