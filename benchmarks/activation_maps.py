"""How often an activation map peaks on the phantom's nodule: python benchmarks/activation_maps.py"""

import numpy as np
import torch
from common import hardware
from ledger import print_table
from scipy.ndimage import binary_dilation

from diagnose.data.phantom import phantom_slice
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.learning.activation_maps import ActivationMaps
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.few_labels import probe_network
from diagnose.learning.networks import to_tensor
from diagnose.problems.classification.head import PlainClassHead
from diagnose.project.exploring.encoders import USUAL

SIDE, LABELS, NEW, SLACK = 112, 100, 80, 4


def phantoms(has_nodules: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images, classes, and where the finding is: a nodule as bright as bone in every other slice, or else the organ."""
    random, (down, across) = np.random.default_rng(100), np.mgrid[:SIDE, :SIDE]
    classes = np.arange(LABELS + NEW) % (2 if has_nodules else 4)
    images, places = [], []
    for number, target in enumerate(classes):
        pixels, mask = phantom_slice(number // 2 % 4 if has_nodules else target, 0, random, SIDE)
        row, column = random.uniform(0.25 * SIDE, 0.75 * SIDE, 2)
        place = (np.hypot(down - row, across - column) < 7) & (target == 1) if has_nodules else mask == 1
        images.append(np.where(place, 240, pixels).astype(np.uint8) if has_nodules else pixels)
        places.append(binary_dilation(place, iterations=SLACK))
    return letterbox_all(images, SIDE), classes, np.stack(places)


def hits(name: str, images: np.ndarray, classes: np.ndarray, places: np.ndarray) -> str:
    encoder = make_encoder(name, SIDE, Pretrained.find(name, SIDE))
    task = PlainClassHead(int(classes.max()) + 2)  # the maps take the last output for OOD, which has no label here
    network = probe_network(encoder, task, to_tensor(images[:LABELS], torch.device("cpu")), classes[:LABELS])
    maps = ActivationMaps(network, images[:16])
    new = [at for at in range(LABELS, len(images)) if places[at].any()]
    return f"{sum(places[at].flat[np.argmax(maps.of(images[at], classes[at]))] for at in new)} of {len(new)}"


def main() -> None:
    tasks = [phantoms(True), phantoms(False)]
    by_chance = [f"{places[places.any((1, 2))].mean():.0%}" for _, _, places in tasks]
    rows: list[list[object]] = [[f"`{name}`", *(hits(name, *task) for task in tasks)] for name in USUAL]
    print(hardware())
    print_table(["The hottest place is on", "A nodule", "The organ"], [*rows, ["By chance", *by_chance]])


if __name__ == "__main__":
    main()
