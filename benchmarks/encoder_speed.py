"""The default encoder against the machine's arithmetic, and whether another runtime or precision would pay.

Times are CPU time on one thread. OpenVINO is tried if it is installed: `pip install --no-deps openvino` leaves its
telemetry out.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import encoder_runtimes as runtimes
import numpy as np
import torch
from encoder_runtimes import CPU, SIZE, Run
from ledger import Case, ledger_parser, print_table, results_of
from real_sets import images_of, load_set
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torch.utils.flop_counter import FlopCounterMode

from diagnose.base.environment import default_cache
from diagnose.data.images import read_letterboxed
from diagnose.learning.encoders.features import FeatureCache, floored
from diagnose.learning.encoders.names import BEST, parts_of
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.gate.gate import fit_gate
from diagnose.learning.linear import PROBE_C
from diagnose.learning.networks import as_input

WAYS: dict[str, tuple[Callable[[str], Run], int]] = {  # with the size of a batch
    "as shipped": (runtimes.as_shipped, 8),
    "batches of 1": (runtimes.as_shipped, 1),
    "batches of 31": (runtimes.as_shipped, 31),
    "timm and transformers": (runtimes.of_library, 8),
    "channels first": (runtimes.channels_first, 8),
    "norms folded into convolutions": (runtimes.folded_norms, 8),
    "attention without its fused kernel": (runtimes.plain_attention, 8),
    "positions interpolated once": (runtimes.fixed_positions, 8),
    "bf16": (runtimes.bf16, 2),
    "ONNX Runtime": (runtimes.onnx_runtime, 8),
    "ONNX Runtime, int8": (runtimes.onnx_runtime_int8, 1),
    "OpenVINO": (runtimes.openvino, 8),
}
NARROW = {"bf16": runtimes.bf16_rounding, "int8": runtimes.onnx_runtime_int8}
SETS, IMAGES, LABELS, SEEDS = ["brain", "chest-view"], 240, 60, range(100, 110)
_START = """
import time, torch
from diagnose.base.environment import collect_garbage_rarely
collect_garbage_rarely()
began = time.process_time()
from diagnose.learning.encoders import architectures as built, names, weights
if {of_libraries}:
    built.is_usual_dinov2, built.DEFAULT_PRETRAINED = lambda _: False, ""
built.make_encoder(names.BEST, 112, weights.Pretrained.find(names.BEST, 112))
print(time.process_time() - began)
"""


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    torch.set_num_threads(1)
    if "way" in case:
        return speed(case["way"], options)
    return accuracy(case["precision"], case["set"], options) if "set" in case else machine(options)


def machine(options: argparse.Namespace) -> dict[str, Any]:
    """The rate of a plain product, the encoder's operations, and the costs beside it."""
    left, right = torch.rand(2015, 384), torch.rand(384, 1536)
    figures = {"matmul_gflops": 2 * left.numel() * right.shape[1] / least_seconds(lambda: left @ right, 10) / 1e9}
    with FlopCounterMode(display=False) as counter:
        for part in parts_of(BEST):
            runtimes.plain_attention(part)(torch.rand(1, 3, SIZE, SIZE))  # the counter does not know the fused kernel
    figures["gflop_a_picture"] = counter.get_total_flops() / 1e9
    figures["preparing_ms"] = 1000 * least_seconds(lambda: pictures(SETS[0], 31, options)) / 31
    for key, of_libraries in (("start_s", False), ("start_of_libraries_s", True)):
        figures[key] = float(subprocess.check_output([sys.executable, "-c", _START.format(of_libraries=of_libraries)]))
    figures["onnx_export_s"] = least_seconds(lambda: list(map(runtimes.onnx_file, parts_of(BEST))), 1)
    return figures


def speed(way: str, options: argparse.Namespace) -> dict[str, Any]:
    """Each way is timed in turns with the shipped one, so that a busy machine slows both alike."""
    (make, batch), figures, cosines = WAYS[way], {}, []
    images, usual = pictures(SETS[0], batch, options), pictures(SETS[0], WAYS["as shipped"][1], options)
    for key, part in zip(("resnet", "dinov2"), parts_of(BEST), strict=True):
        run, shipped = make(part), runtimes.as_shipped(part)
        cosines.append(torch.cosine_similarity(*(torch.tensor(each(images[:2])) for each in (run, shipped))).min())
        turns = [[least_seconds(partial(run, images), 1), least_seconds(partial(shipped, usual), 1)] for _ in range(3)]
        figures[f"{key}_ms"], figures[f"{key}_shipped_ms"] = 1000 * np.min(turns, 0) / [batch, len(usual)]
    return figures | {"cosine": float(min(cosines))}


def least_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def pictures(name: str, count: int, options: argparse.Namespace) -> torch.Tensor:
    images = images_of(name, options.data_dir)
    return as_input(torch.from_numpy(read_letterboxed(images, images.ids[sample(name, options)[:count]], SIZE)))


def sample(name: str, options: argparse.Namespace) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(load_set(name, options.data_dir).labels))[:IMAGES]


def accuracy(precision: str, name: str, options: argparse.Namespace) -> dict[str, Any]:
    """Sets narrow features against the product's own, over splits by patient."""
    rows, images = sample(name, options), images_of(name, options.data_dir)
    cache = FeatureCache(default_cache() / "features", Pretrained.find(BEST, SIZE), images, CPU)
    exact = cache.read(images.ids[np.sort(rows)])[np.argsort(np.argsort(rows))]
    singles = pictures(name, IMAGES, options).split(1 if precision == "int8" else 8)
    narrow = np.hstack([np.vstack(list(map(NARROW[precision](part), singles))) for part in parts_of(BEST)])
    real_set = load_set(name, options.data_dir).where(rows)
    splits = np.array([on_split(real_set, exact, narrow, seed) for seed in SEEDS], float)
    figures = dict(zip(("cosine", "accuracy", "gate", "labels_moved", "p_id_moved"), splits.mean(0), strict=True))
    errors = splits.std(0, ddof=1) / np.sqrt(len(SEEDS))
    return figures | {"accuracy_error": errors[1], "gate_error": errors[2]}


def on_split(real_set: Any, exact: np.ndarray, narrow: np.ndarray, seed: int) -> list[float]:
    """Returns the cosine, the gains of two scores, and how far the answers move if only the training was narrow.

    That is how far an export would be from `predict`. For the gate, the last class counts as junk.
    """
    pool, tested = real_set.split(seed)
    labeled, targets, head = pool[:LABELS], real_set.targets, real_set.head
    is_id = real_set.labels != real_set.classes[-1]
    order = [labeled[is_id[labeled]], labeled[~is_id[labeled]], pool[LABELS:]]
    patients = np.unique(real_set.patients, return_inverse=True)[1][np.concatenate(order)]

    def answers(trained: np.ndarray, *shown: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        def scaled(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            centred = (raw - trained[pool].mean(0)) / floored(trained[pool].std(0))
            return centred / np.linalg.norm(centred, axis=1)[:, None], np.linalg.norm(centred, axis=1)

        units, lengths = scaled(trained)
        weight, bias = head.fit_probe(units[labeled], targets[labeled], PROBE_C)
        sets = (torch.tensor(units[part]) for part in order)
        gate = fit_gate(*sets, seed, torch.tensor(lengths[np.concatenate(order), None]), patients)
        return [
            (units[tested], (units[tested] @ weight.T + bias)[:, :-1].argmax(1), gate.p_id(units, tested, lengths))
            for units, lengths in map(scaled, shown)
        ]

    ((units, labels, p_id),) = answers(exact, exact)
    (narrow_units, narrow_labels, narrow_p_id), (_, mixed_labels, mixed_p_id) = answers(narrow, narrow, exact)
    accuracies = [balanced_accuracy_score(targets[tested], each) for each in (labels, narrow_labels)]
    areas = [roc_auc_score(is_id[tested], each) for each in (p_id, narrow_p_id)]
    moved = [np.mean(mixed_labels != narrow_labels), np.abs(mixed_p_id - narrow_p_id).max()]
    return [(units * narrow_units).sum(1).mean(), accuracies[1] - accuracies[0], areas[1] - areas[0], *moved]


def main() -> None:
    options = ledger_parser(__doc__).parse_args()
    options.jobs = 1  # so that the ONNX files are made once, and no other job takes the caches
    ways = [way for way in WAYS if way != "OpenVINO" or options.saved or find_spec("openvino")]
    cases: list[Case] = [{"machine": True}, *({"way": way} for way in ways)]
    cases += [{"precision": precision, "set": name} for precision in NARROW for name in SETS]
    results = results_of("encoder-speed", measure, cases, options)
    print_table(["Figure", "Value"], [[key, f"{value:.3g}"] for key, value in results[0].items() if key != "machine"])
    header = ["Way", "ResNet-18, ms", "DINOv2-small, ms", "Time, against as shipped", "Cosine"]
    print_table(header, [speed_row(each) for each in results if "way" in each])
    header = ["Precision", "Set", "Cosine", "Balanced accuracy", "Gate's AUROC", "Labels that move", "Most p_id moves"]
    print_table(header, [accuracy_row(each) for each in results if "set" in each])


def speed_row(each: dict[str, Any]) -> list[object]:
    share = (each["resnet_ms"] + each["dinov2_ms"]) / (each["resnet_shipped_ms"] + each["dinov2_shipped_ms"])
    return [each["way"], f"{each['resnet_ms']:.0f}", f"{each['dinov2_ms']:.0f}", f"{share:.2f}", each["cosine"]]


def accuracy_row(each: dict[str, Any]) -> list[object]:
    gains = [f"{100 * each[key]:+.1f} ± {100 * each[f'{key}_error']:.1f}" for key in ("accuracy", "gate")]
    moved = [f"{each['labels_moved']:.1%}", f"{each['p_id_moved']:.3f}"]
    return [each["precision"], each["set"], each["cosine"], *gains, *moved]


if __name__ == "__main__":
    main()
