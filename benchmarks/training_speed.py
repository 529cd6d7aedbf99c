"""Training against the plain way, and a VAT step against a plain one: python benchmarks/training_speed.py"""

import argparse
import statistics

import numpy as np
import torch
from common import hardware, timed
from torch.utils.data import DataLoader, TensorDataset

from diagnose.data.phantom import phantom_arrays
from diagnose.jobs.training import Training
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.fitting import fit
from diagnose.learning.learners import xavier
from diagnose.learning.networks import Network, run_network, to_tensor
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.objectives.vat import VarianceAware
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.stepping import Stepper, resolve_precision
from diagnose.problems.classification.head import PlainClassHead

CPU = torch.device("cpu")
HEAD = PlainClassHead(4)


def phantom(split: str, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    arrays = phantom_arrays()
    images = np.repeat(arrays[f"{split}_images"][:count, ..., None], 3, 3)
    return to_tensor(images, CPU), torch.tensor(arrays[f"{split}_labels"][:count, 0])


def train(way: str, network: Network, epochs: int, device: torch.device, encoder: str) -> Network:
    """`way` is plain, or a precision, perhaps with +graph."""
    images, labels = phantom("train", 200)
    if way != "plain":
        speed = dict(precision=way.removesuffix("+graph"), cuda_graph=way.endswith("+graph"))
        settings = LearnerSettings(name="scratch", encoder=encoder, learning_rate=0.01, epochs=epochs, **speed)
        return fit(Supervised(network, HEAD, images.to(device), labels.to(device)), settings, device).network
    optimizer = torch.optim.SGD(network.to(device).parameters(), 0.01, 0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for batch, targets in DataLoader(TensorDataset(images.contiguous() / 255, labels), 20, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(batch.to(device)), targets.to(device)).backward()
            optimizer.step()
        schedule.step()
    return network


def step_seconds(ways: list[str], device: torch.device, encoder: str, epochs: int, turns: int = 4) -> np.ndarray:
    """The ways take turns. The last three count, so one before them warms up."""
    networks = {way: HEAD.network(make_encoder(encoder, 28)) for way in ways}
    times = [
        [timed(lambda way=way: train(way, networks[way], epochs, device, encoder))[1] for way in ways]
        for _ in range(turns)
    ]
    return np.median(times[-3:], 0) / (10 * epochs)


def speed(ways: list[str], device: torch.device) -> None:
    steps = step_seconds(ways, device, "resnet18", 1 if device == CPU else 50)
    for way, step in zip(ways, steps, strict=True):
        print(f"ResNet-18, {way}: {1000 * step:.1f} ms a step, {steps[0] / step:.2f} times the plain way")


def accuracy(ways: list[str], device: torch.device) -> None:
    images, labels = phantom("test", 400)
    for way in ways:
        scores = []
        for seed in range(5):
            torch.manual_seed(seed)
            network = train(way, xavier(HEAD.network(make_encoder("resnet18-small", 32))), 8, device, "resnet18-small")
            scores.append(
                100 * float((run_network(network, images.to(device)).argmax(1).cpu() == labels).float().mean())
            )
        print(f"Small encoder, phantom, {way}: {np.mean(scores):.1f} ± {statistics.stdev(scores):.1f}% over 5 seeds")


def vat_cost(device: torch.device) -> None:
    for changes in ({}, {"task": "segmentation", "encoder": "dense-unet-small"}):
        job = Training.parse({"regimen": {**changes, "precision": "fp32"}})
        regimen, head = job.regimen.with_defaults(vat_lambda=0.01), job.regimen.head(2)
        images, rows = (
            torch.randint(256, (32, 3, 64, 64), dtype=torch.uint8, device=device),
            torch.arange(32, device=device),
        )
        targets = images[:, 0] % 2 if head.dense else rows % 2
        network = head.network(make_encoder(regimen.encoder_name, 64))
        plain = Supervised(network, head, images, targets, regimen.augmentations).train()
        steppers = [Stepper(objective, regimen, device) for objective in (plain, VarianceAware(plain, images, regimen))]
        alone, paired = np.median(
            [[timed(lambda step=step, rows=rows: step(rows))[1] for step in steppers] for _ in range(9)], 0
        )
        print(f"{regimen.encoder_name}: {alone:.3f} s a step, {paired:.3f} s with VAT, {paired / alone:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default=CPU)
    device = parser.parse_args().device
    faster = ["bf16", "bf16+graph"] if device != CPU else sorted({resolve_precision("auto", device)} - {"fp32"})
    print(hardware(str(device)))
    speed(["plain", "fp32", *faster], device)
    vat_cost(device)
    accuracy(["plain", "fp32", *faster], device)


if __name__ == "__main__":
    main()
