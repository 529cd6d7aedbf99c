"""Heat maps against the masks of gliomas, and against a centred blob: python benchmarks/activation_maps.py

A model learns from the classes alone which FLAIR slices show a tumour. Its maps for that class are scored on slices
with a tumour, of other patients.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
import torch
from common import hardware
from ledger import Case, ledger_parser, print_table, results_of
from PIL import Image
from real_sets import glioma_slices, images_of, load_set
from scipy.ndimage import gaussian_filter
from sklearn.metrics import average_precision_score, roc_auc_score

from diagnose.base.environment import default_cache
from diagnose.data.dataset import Examples
from diagnose.data.images import read_letterboxed
from diagnose.evaluation.intervals import paired_interval
from diagnose.evaluation.metrics import gain
from diagnose.learning.activation_maps import EXAMPLES, ActivationMaps
from diagnose.learning.encoders.features import FeatureCache, standardised_features
from diagnose.learning.encoders.names import BEST, Pooling
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.learners import train
from diagnose.learning.settings import LearnerSettings
from diagnose.project.exploring.shown_maps import in_turn
from diagnose.project.settings import THUMBNAIL_FOR_SCRATCH

SLICES = 40  # with a tumour, that are scored in each split
FIGURES = ("pointing", "auroc", "precision")
CPU = torch.device("cpu")


class Arm(NamedTuple):
    learner: dict[str, str]
    labels: int = 100
    splits: int = 10
    is_planned: bool = True  # if not, it has only the means of the stages
    is_shuffled: bool = False


ARMS = {
    "The default, 12 labels": Arm({"encoder": BEST}, 12, splits=5),
    "The default, 30 labels": Arm({"encoder": BEST}, 30),
    "The default": Arm({"encoder": BEST}),
    "The default, 300 labels": Arm({"encoder": BEST}, 300),
    "ResNet-18 alone": Arm({}),
    "Both encoders, means only": Arm({"encoder": BEST}, splits=5, is_planned=False),
    "ResNet-18, fine-tuned": Arm({"name": "finetune", "precision": "fp32"}, splits=3, is_planned=False),
    "From scratch": Arm({"name": "scratch", "encoder": "small", "precision": "fp32"}, splits=3, is_planned=False),
    "The default, labels shuffled": Arm({"encoder": BEST}, splits=3, is_shuffled=True),
}


def trained_maps(arm: Arm, rows: np.ndarray, seed: int, options: argparse.Namespace) -> ActivationMaps:
    real_set, images = load_set("glioma", options.data_dir), images_of("glioma", options.data_dir)
    learner, ids, targets = LearnerSettings.parse(arm.learner), images.ids[rows], real_set.targets[rows]
    if arm.is_shuffled:
        targets = np.random.default_rng(seed).permutation(targets)
    pretrained = features = None
    if learner.pretrained:
        pretrained = Pretrained.find(learner.encoder_name, learner.size(0))
        pretrained = replace(pretrained, pooling=get_args(Pooling) if arm.is_planned else ())
        features = standardised_features(FeatureCache(default_cache() / "features", pretrained, images, CPU), ids)
    model = train(
        learner.changed(input_size=learner.size(THUMBNAIL_FOR_SCRATCH)),
        Examples(ids, targets),
        real_set.head,
        images=images,
        features=features,
        pretrained=pretrained,
        seed=seed,
        device=CPU,
        patients=real_set.patients[rows],
    )
    shuffled = np.random.default_rng(seed).permutation(len(rows))  # as a project's ids are
    examples = ids[shuffled][in_turn(targets[shuffled])][:EXAMPLES]
    return ActivationMaps(model.network(pretrained), read_letterboxed(images, examples, model.input_size))


def scores(heat: np.ndarray, mask: np.ndarray) -> list[float]:
    """Whether the hottest pixel is in the mask, and the AUROC and the average precision of the pixels."""
    values = np.asarray(Image.fromarray(heat).resize(mask.shape[::-1], Image.Resampling.BILINEAR)).ravel()
    truth = mask.ravel()
    return [float(truth[values.argmax()]), roc_auc_score(truth, values), average_precision_score(truth, values)]


def measure(case: Case, options: argparse.Namespace) -> dict[str, object]:
    arm, seed = ARMS[case["arm"]], case["seed"]
    real_set, images = load_set("glioma", options.data_dir), images_of("glioma", options.data_dir)
    (pool, held_out), masks = real_set.split(seed), glioma_slices(options.data_dir)[1]
    maps, tumour = trained_maps(arm, np.sort(pool[: arm.labels]), seed, options), real_set.classes.index("tumour")
    rows = [row for row in np.random.default_rng(seed).permutation(held_out) if masks[row].any()][:SLICES]
    down, across = np.indices(masks[0].shape, np.float32) / len(masks[0]) - 0.5
    blob = np.exp(-(down**2 + across**2) / (2 * 0.25**2))
    table = []
    for row, image in zip(rows, read_letterboxed(images, images.ids[rows], maps.size), strict=True):
        heat, brightness = maps.of(image, tumour), gaussian_filter(real_set.pictures[row].astype(np.float32), 2)
        of_each = [scores(each, masks[row]) for each in (heat[0], blob, brightness)]
        table.append((maps.stands_out(heat, tumour), of_each))
    is_shown, figures = map(np.array, zip(*table, strict=True))
    of_maps, of_blob, of_brightness = figures.mean(0).tolist()
    lead = (figures[is_shown, 0] - figures[is_shown, 1]).mean(0).tolist() if is_shown.any() else None
    return {"maps": of_maps, "blob": of_blob, "brightness": of_brightness, "shown": is_shown.mean(), "lead": lead}


def main() -> None:
    parser = ledger_parser(__doc__)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    cases = [{"arm": name, "seed": options.first_seed + at} for name, arm in ARMS.items() for at in range(arm.splits)]
    runs = pd.DataFrame(results_of("activation-maps", measure, cases, options))

    def means(column: pd.Series) -> list[str]:
        return [f"{value:.2f}" for value in np.mean(column.tolist(), 0)]

    rows: list[list[object]] = []
    for name, group in runs.groupby("arm", sort=False):
        leads = np.array(group["lead"].dropna().tolist()).T
        ahead = [gain(each.mean(), *paired_interval(each), digits=2) for each in leads]
        rows.append([name, len(group), *means(group["maps"]), f"{group['shown'].mean():.0%}", *ahead])
    splits = runs.drop_duplicates("seed")
    rows += [[name, len(splits), *means(splits[name]), "", "", "", ""] for name in ("blob", "brightness")]
    print(hardware())
    print_table(["Model", "Splits", *FIGURES, "Shown", *(f"Lead in {name}" for name in FIGURES)], rows)


if __name__ == "__main__":
    main()
