"""The detector's rival: torchvision's FCOS on the same ResNet-18, with the same windows and the same fitting loop."""

import time
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import torch
from box_sets import BoxSet, Example
from PIL import Image
from torch import Tensor, nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.fcos import FCOSHead
from torchvision.ops import FeaturePyramidNetwork

from diagnose.imaging.picture import Picture
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import fit
from diagnose.learning.objectives.supervised import Objective
from diagnose.learning.settings import TrainingSettings
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.network.plan import BoxPlan, cut_window
from diagnose.problems.detection.network.planning import BoxSurvey, plan_search, plan_turns
from diagnose.problems.detection.network.windows import WindowSampler
from diagnose.problems.detection.store import ImageSize, StoredBoxes

WIDTH, CONVOLUTIONS, BATCH = 64, 2, 2  # the library's 256 and 4 would leave it a few dozen steps
CPU = torch.device("cpu")


class Pyramid(nn.Module):
    out_channels = WIDTH

    def __init__(self, window: int, is_tuned: bool) -> None:
        super().__init__()
        self.encoder = make_encoder(DEFAULT_PRETRAINED, window, Pretrained.find(DEFAULT_PRETRAINED, window))
        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad = is_tuned and ("layer3" in name or "layer4" in name)
        self.pyramid = FeaturePyramidNetwork(self.encoder.widths[-3:], WIDTH)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.pyramid(OrderedDict(zip("345", self.encoder.eval()(images)[-3:], strict=True)))


class FcosObjective(Objective):
    def __init__(self, sampler: WindowSampler, classes: int, is_tuned: bool) -> None:
        super().__init__()
        self.sampler, self.size, window = sampler, BATCH, sampler.plan.window
        anchors = AnchorGenerator(((8,), (16,), (32,)), ((1.0,),) * 3)
        head = FCOSHead(WIDTH, 1, classes, CONVOLUTIONS)
        as_it_is = window, window, [0.0] * 3, [1.0] * 3
        # With the library's 100 boxes an image, faint red cells could crowd out every platelet.
        limits = {"score_thresh": 0.05, "detections_per_img": 2000, "topk_candidates": 5000}
        self.network = FCOS(Pyramid(window, is_tuned), classes, *as_it_is, anchors, head, **limits)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        windows = [self.sampler.draw() for _ in rows]
        targets = [
            {"boxes": torch.tensor(each.boxes.corners).float(), "labels": torch.tensor(each.boxes.classes)}
            for each in windows
        ]
        losses = self.network([torch.tensor(each.pixels) / 255 for each in windows], targets)
        return torch.stack(list(losses.values())).sum(), torch.zeros(())


class FcosSettings(TrainingSettings):
    user_keys = ["steps", "check_every", "batch_size", "learning_rate", "encoder_share"]  # noqa: RUF012


def rival_scores(data: BoxSet, labeled: list[Example], seconds: float, is_tuned: bool, seed: int) -> dict[str, object]:
    """Returns the AP50 after as many steps as fit into these CPU seconds."""
    torch.manual_seed(seed)
    pixels = [np.array(Image.open(example.image)) for example in labeled]
    answers = [StoredBoxes(data.truth(one), ImageSize.of(own)) for one, own in zip(labeled, pixels, strict=True)]
    survey = BoxSurvey.of(answers)
    items = SimpleNamespace(picture=lambda row: Picture(pixels[row], pixels[row]), unjudged=lambda _: ())
    sampler = WindowSampler(items, answers, plan_search(survey), plan_turns(survey), seed)  # type: ignore[arg-type]

    def train(steps: int) -> tuple[nn.Module, float]:
        settings = FcosSettings(steps=steps, check_every=4, batch_size=BATCH, learning_rate=0.003, encoder_share=0.1)
        objective, began = FcosObjective(sampler, len(data.classes), is_tuned), time.process_time()
        return fit(objective, settings, CPU).network, time.process_time() - began

    steps = round(4 * seconds / train(4)[1])
    network, seconds = train(steps)
    found = [_find(network, sampler.plan, Image.open(example.image)) for example in data.test]
    return {"ap50": data.ap50(found), "steps": steps, "training_seconds": seconds}


@torch.no_grad()
def _find(network: nn.Module, plan: BoxPlan, image: Image.Image) -> Boxes:
    size = plan.scaled_size(image.size, 0)
    start = (size - plan.window) // 2
    (found,) = network([torch.tensor(cut_window(image, size, start, plan.window)) / 255])
    corners = (found["boxes"].numpy() + np.tile(start, 2)) * np.tile(image.size / size, 2)
    return Boxes.of(corners.clip(0, np.tile(image.size, 2)), found["labels"], found["scores"])
