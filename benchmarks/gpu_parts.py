"""The parts of gpu.py. Each yields its results, and one that has `passed` is a check against the plain path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from common import hardware, labelled_sets, synthetic, timed
from training_speed import step_seconds

from diagnose import Embedding, Picks, select
from diagnose.cli.doctor.trials import CPU, SHORT, Trial, selection_trial, training_trial
from diagnose.data.dataset import Examples
from diagnose.data.images import ArrayImages
from diagnose.data.phantom import AXIAL, CLASSES, phantom_arrays
from diagnose.data.sources.collections import ImageSet
from diagnose.evaluation.scores import accuracy_scores, confusion_matrix
from diagnose.imaging.ids import id_array
from diagnose.jobs.training import Training
from diagnose.learning import few_labels, learners
from diagnose.learning.model import embed
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.classification.head import ClassHead
from diagnose.selection.coverage import Coverage
from diagnose.selection.kernel import Factors
from diagnose.selection.registry import strategy_names

Results = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class Sizes:
    pool: int  # the largest; exact facility location gets a tenth
    encoder: str
    epochs: int  # of a timed training
    turns: int  # of those, for each way
    rounds: int
    most_epochs: int | None
    images: int


FULL = Sizes(pool=1_000_000, encoder="resnet18", epochs=20, turns=4, rounds=9, most_epochs=None, images=3200)
TINY = Sizes(pool=2000, encoder="resnet18-small", epochs=1, turns=1, rounds=1, most_epochs=1, images=200)


def _check(name: str, trial: Trial) -> dict[str, Any]:
    return {"check": name, "passed": trial.passed, "error": trial.error, "tolerance": trial.tolerance}


def plain(device: torch.device, sizes: Sizes) -> Results:
    """The tensor code that the CPU runs too."""
    yield {"hardware": hardware(str(device)), "torch": torch.__version__, "cuda": torch.version.cuda}
    # The other strategies draw their picks, and one rounding changes all later draws.
    for name in sorted(set(strategy_names()) - {"random", "oracle", "typical", "badge"}):
        yield _check(name, selection_trial(name, device))
    yield _check("logdetcmi, foreseeing", selection_trial("logdetcmi", device, pool=5000))
    yield _check("logdetcmi, many labels", selection_trial("logdetcmi", device, labels=200))
    for task in ("classification", "ordinal", "segmentation"):
        yield _check(task, training_trial(device, SHORT, task))
    yield _check("bf16", training_trial(device, SHORT.changed(precision="bf16")))
    yield from _few_labels(device)


def _few_labels(device: torch.device) -> Results:
    """Augmentation draws its numbers on the device, so only the outputs of the trained weights can be compared."""
    arrays = phantom_arrays()
    images, masks, labels = (arrays[f"train_{name}"][:24] for name in ("images", "masks", "labels"))
    for task, encoder, targets in (
        ("ordinal", "resnet18-small", labels[:, 0]),
        ("segmentation", "dense-unet-small", masks),
    ):
        job = Training.parse({"regimen": {"task": task, "encoder": encoder, "steps": 4, "batch_size": 4}})
        setup = few_labels.TrainingSetup(job.regimen, job.regimen.head(4), 28, None, seed=0)
        part = ImageSet(images, targets, np.arange(len(images)))
        pretrained = [
            few_labels.pretrain(setup, method, steps=1, labeled=images[:12], pool=images[12:], device=device).weights
            for method in PRETEXTS
        ]
        trained = few_labels.train_network(
            setup,
            labeled=part,
            validation=part,
            encoder_weights=pretrained[0],
            pool=images,
            vat_lambda=0.1,
            device=device,
        )
        network = setup.trained_network(trained.weights)
        reference, ours = (few_labels.outputs_for(network.to(where), part, 28) for where in (CPU, device))
        yield _check(f"VAT, {task}", Trial(float((ours - reference).norm() / reference.norm()), 0.02))


def fused(device: torch.device, sizes: Sizes) -> Results:
    """The Triton kernel. On a CPU it runs in Triton's interpreter."""
    features, logits, _ = synthetic(sizes.pool // 100 + 1, "pool", 1, str(device))
    embedding = Embedding.from_gradients(features, logits)
    for name, pool in (
        ("gradients", Factors.of(embedding)),
        ("features", Factors.of(embedding.without_gradients(), True)),
    ):
        low = pool.nearest(pool.take(slice(3))).clamp(min=0)
        ours, reference = (Coverage(pool, pool, low, low + 0.2, low + 1, way).gains(None) for way in (True, False))
        yield _check(f"gains on {name}", Trial(float((ours - reference).abs().max() / reference.max()), 1e-4))
    yield _check("flcmi", selection_trial("flcmi", device, fused=True))


def graph(device: torch.device, sizes: Sizes) -> Results:
    """Recorded steps. A second training replays what the first recorded. On a CPU they run unrecorded."""
    for precision in ("fp32", "bf16"):
        recipe = SHORT.changed(precision=precision, cuda_graph=True)
        for turn in ("recorded", "replayed"):
            yield _check(f"{precision}, {turn}", training_trial(device, recipe))


def selection(device: torch.device, sizes: Sizes) -> Results:
    features, logits, _ = synthetic(sizes.pool, "pool", 1)

    def run(name: str, count: int, where: torch.device, **settings: Any) -> tuple[Picks, float]:
        given = features[:count].to(where), logits[:count].to(where)
        sets = labelled_sets(device=str(where))
        work: Callable[[], Picks] = lambda: select(name, Embedding.from_gradients(*given), 30, **sets, **settings)  # noqa: E731
        return min((timed(work) for _ in range(1 if where == CPU else 2)), key=lambda result: result[1])

    def compared(name: str, count: int, baseline: str, ours: tuple[Picks, float], theirs: tuple[Picks, float]) -> dict:
        error = abs(ours[0].gains.sum() / theirs[0].gains.sum() - 1)
        times = {"seconds": ours[1], "baseline": baseline, "baseline_seconds": theirs[1], "ratio": theirs[1] / ours[1]}
        return {**_check(name, Trial(float(error), 1e-3)), "pool": count, **times}

    logdet = partial(run, "logdetcmi", sizes.pool)
    yield compared("logdetcmi", sizes.pool, "the CPU", logdet(device), logdet(CPU))
    for name in ("flcmi", "triage", "badge", "coreset"):
        yield {"timing": name, "pool": sizes.pool, "seconds": run(name, sizes.pool, device)[1]}
    exact = partial(run, "flcmi", sizes.pool // 10, device, exact_up_to=sizes.pool)
    unfused = exact()
    yield {"timing": "exact flcmi", "pool": sizes.pool // 10, "seconds": unfused[1]}
    yield compared("exact flcmi, fused", sizes.pool // 10, "unfused", exact(fused=True), unfused)


def training(device: torch.device, sizes: Sizes) -> Results:
    """The baseline is a DataLoader, fp32 and eager steps."""
    for ways in (["plain", "fp32", "bf16"], ["plain", "fp32+graph", "bf16+graph"]):
        baseline, *others = step_seconds(ways, device, sizes.encoder, sizes.epochs, sizes.turns).tolist()
        for way, seconds in zip(ways[1:], others, strict=True):
            yield {"timing": way, "seconds": seconds, "baseline_seconds": baseline, "ratio": baseline / seconds}


def loop(device: torch.device, sizes: Sizes) -> Results:
    """The paper's loop on the synthetic phantom, where the views that are not axial are OOD."""
    for way, faster in (("plain", {}), ("bf16+graph", {"precision": "bf16", "cuda_graph": True})):
        settings = LearnerSettings.parse(
            {"name": "scratch", "encoder": sizes.encoder, "epochs": sizes.most_epochs, **faster}
        )
        figures, seconds = timed(partial(_play, settings, device, sizes))
        yield {"timing": way, "trainings": sizes.rounds + 1, "seconds": seconds, **figures}


def _play(settings: LearnerSettings, device: torch.device, sizes: Sizes) -> dict[str, float]:
    arrays, ood = phantom_arrays(), len(CLASSES)
    rows = np.random.default_rng(0).permutation(len(arrays["train_images"]))[: sizes.images]
    truth = np.where(arrays["train_view"] == AXIAL, arrays["train_labels"][:, 0], ood)[rows]
    test_truth = arrays["test_labels"][: sizes.images // 5, 0]
    pixels = np.concatenate([arrays["train_images"][rows], arrays["test_images"][: len(test_truth)]])
    images = ArrayImages(id_array([f"i{number:05}" for number in range(len(pixels))]), pixels)
    labeled = np.flatnonzero(truth != ood)[:40]
    for number in range(sizes.rounds + 1):
        examples = Examples(images.ids[labeled], truth[labeled])
        model = learners.train(
            settings, examples, ClassHead(ood), images=images, features=None, pretrained=None, seed=0, device=device
        )
        outputs = embed(model, images.ids, images, None, device)
        if number < sizes.rounds:
            pool = np.setdiff1d(np.arange(len(truth)), labeled)
            query, private = (
                Embedding.from_gradients(outputs.features[part], outputs.logits[part], truth[part])
                for part in (labeled[truth[labeled] != ood], labeled[truth[labeled] == ood])
            )
            candidates = Embedding.from_gradients(outputs.features[pool], outputs.logits[pool])
            picks = select("logdetcmi", candidates, 30, query=query, private=private, device=str(device))
            labeled = np.concatenate([labeled, pool[picks.indices]])
    id_picks = int((truth[labeled[40:]] != ood).sum())
    return {
        "picks": len(labeled) - 40,
        "id_picks": id_picks,
        **accuracy_scores(confusion_matrix(test_truth, outputs.logits[len(truth) :, :ood].argmax(1), ood)),
    }
