"""Plans and trains the network of boxes, and chooses its thresholds."""

import math
from dataclasses import replace

import numpy as np
import torch

from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import fit, showing_steps
from diagnose.learning.networks import network_weights, seeded
from diagnose.learning.settings import BoxSettings
from diagnose.problems.detection.network.detector import Detector
from diagnose.problems.detection.network.head import CentreHead
from diagnose.problems.detection.network.items import BoxItems
from diagnose.problems.detection.network.objective import CentreObjective
from diagnose.problems.detection.network.plan import BoxPlan
from diagnose.problems.detection.network.planning import BoxSurvey, plan_search, plan_turns
from diagnose.problems.detection.network.thresholds import choose_thresholds
from diagnose.problems.detection.network.windows import WindowSampler
from diagnose.problems.detection.store import StoredBoxes

_FEWEST_STEPS, _MOST_STEPS = 300, 4000
_STEPS_OF_ONE, _USUAL_WINDOW = 100, 288  # for one label, at this window
_SUGGESTIONS_A_LABEL = 4


def steps_for(labels: int, plan: BoxPlan) -> int:
    """Returns the number of updates. It grows with the root of how much there is to see, and small windows get more."""
    steps = _STEPS_OF_ONE * math.sqrt(labels * math.sqrt(plan.usual_windows)) * min(2, _USUAL_WINDOW / plan.window)
    return int(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS))


def train_detector(
    settings: BoxSettings,
    labeled: BoxItems,
    pretrained: Pretrained,
    *,
    seed: int,
    device: torch.device,
    share: float,
    suggested: BoxItems | None = None,
) -> Detector:
    """Returns the network after this `share` of a fixed number of steps, so that no label is spent on when to stop.

    The `suggested` boxes have no say in the plan or in the thresholds.
    """
    classes, answers = len(labeled.store.classes), [labeled.answer(row) for row in range(len(labeled))]
    survey = BoxSurvey.of(answers)
    plan = plan_search(survey, settings.input_size)
    steps = steps_for(len(labeled), plan)
    if suggested:
        steps = min(2 * steps, steps_for(len(labeled) + len(suggested) // _SUGGESTIONS_A_LABEL, plan))
    steps = math.ceil(share * (settings.steps or steps))
    settings = settings.changed(steps=steps).with_defaults(check_every=min(10, steps))
    detector = Detector(
        plan=plan, outputs=classes, width=settings.width, encoder=pretrained.name, blueprints=pretrained.blueprints
    )
    show_progress = showing_steps("Learning to find boxes", settings)

    with seeded(seed, device):
        network = detector.network(pretrained)
        assert isinstance(network.head, CentreHead)
        usual_sides = _usual_sides(survey, plan, labeled)
        network.head.start_from(usual_sides)
        turns = plan_turns(survey)
        sampler = WindowSampler(labeled, answers, plan, turns, seed)
        of_source = None
        if suggested:
            of_source = WindowSampler(suggested, _boxes_of(suggested, list(usual_sides)), plan, turns, seed)
        fit(CentreObjective(network, sampler, classes, device, of_source, steps), settings, device, show_progress)
    detector = replace(detector, weights=network_weights(network))
    thresholds = choose_thresholds(detector.finder(device), labeled, answers)
    return replace(detector, plan=replace(plan, thresholds=thresholds))


def _boxes_of(suggested: BoxItems, taught: list[int]) -> list[StoredBoxes]:
    """Returns each item's boxes of these classes. Of any other, no label could show whether the source is right."""
    answers = map(suggested.answer, range(len(suggested)))
    return [StoredBoxes(boxes.where(np.isin(boxes.classes, taught)), size) for boxes, size in answers]


def _usual_sides(survey: BoxSurvey, plan: BoxPlan, labeled: BoxItems) -> dict[int, list[float]]:
    """Returns the median width and height in a window, of each class that has a box and that some answer has judged."""
    sides = survey.sides * plan.side / (plan.usual_side or survey.picture_sides[:, None])
    if plan.levels > 1:
        sides = sides.clip(max=plan.overlap)
    never_judged = set.intersection(*(set(labeled.unjudged(row)) for row in range(len(labeled))))
    taught = set(survey.classes.tolist()) - never_judged
    return {place: np.median(sides[survey.classes == place], 0).tolist() for place in taught}
