"""Which encoder a project gets, and whether it works here."""

from pathlib import Path

from diagnose.base.environment import offline
from diagnose.base.errors import UserError
from diagnose.learning.encoders.names import (
    BEST,
    DEFAULT_PRETRAINED,
    Kind,
    anchored,
    costs_nothing,
    is_file_of_embeddings,
    kind_of,
    parts_of,
)
from diagnose.learning.encoders.weights import Pretrained, check_timm_name, is_on_disk, weights_folder
from diagnose.learning.settings import LearnerSettings

MOST_FOR_BEST = 20_000  # pictures, of which 2 cores take about ten minutes
MOST_PARTS_FOR_BEST = 128  # pictures of one item, of which 2 cores take about four seconds


def default_encoder(pictures: int, weights_dir: Path | None) -> tuple[str | None, str]:
    """Returns the encoder of a new project that names none, and a note on why. None stands for ResNet-18."""
    from diagnose.base.devices import usable_gpus

    quick = "The encoder is ResNet-18"
    if pictures > MOST_FOR_BEST and not usable_gpus():
        return None, f"{quick}, since the pool is large and there is no GPU. `diagnose encoders` weighs slower ones."
    lacking = (
        f"{quick}, since DINOv2 cannot be had here. For both, run `diagnose fetch {BEST} --out FOLDER` on a connected "
        f"machine, and then `diagnose encoders PROJECT --use {BEST} --weights-dir FOLDER`."
    )
    if not _has_best(weights_dir):
        return None, lacking
    return BEST, "The encoder is ResNet-18 joined with DINOv2-small. `diagnose encoders` compares others."


def encoder_for_parts(pictures: int, weights_dir: Path | None) -> tuple[str, str]:
    """Returns the encoder that is to see all the `pictures` of a usual item, and a note on why."""
    quick, change = "The model sees every part through ResNet-18", f"set plan.encoder to {BEST} in params.yaml"
    if pictures > MOST_PARTS_FOR_BEST:
        return DEFAULT_PRETRAINED, f"{quick}, since the items are large. For a better and slower one, {change}."
    if not _has_best(weights_dir):
        return DEFAULT_PRETRAINED, f"{quick}, since DINOv2 cannot be had here. Once it can, {change}."
    return BEST, f"{quick} joined with DINOv2-small."


def _has_best(weights_dir: Path | None) -> bool:
    """Downloads the weights if it must and may."""
    if not is_on_disk(BEST, weights_dir) and (offline() or weights_folder(weights_dir)):
        return False
    try:
        Pretrained.find(BEST, 0, weights_dir)
    except UserError:
        return False
    return True


def check_size(encoder: str, size: int | None) -> None:
    """Refuses an input size that the user has just asked for, if it would change nothing."""
    if size is not None and costs_nothing(encoder):
        raise UserError("Embeddings are looked up and not computed, so they have no input size. Leave it out.")


def checked(learner: LearnerSettings, weights_dir: Path | None) -> LearnerSettings:
    """Builds a named encoder, or reads its embeddings. Returns the settings with its whole name and paths.

    A timm model can be tried without its weights, which may be brought later.
    """
    if not learner.pretrained or learner.encoder in (None, "small"):
        return learner
    from diagnose.learning.encoders.architectures import make_encoder
    from diagnose.learning.encoders.embeddings.files import read_embeddings
    from diagnose.learning.encoders.encoder import TimmEncoder

    name, size = anchored(learner.encoder_name), learner.size(0)
    for part in parts_of(name):
        if kind_of(part) is Kind.EMBEDDINGS:
            if is_file_of_embeddings(part):
                read_embeddings(Path(part))
        elif kind_of(part) is Kind.TIMM and not is_on_disk(part, weights_dir):
            check_timm_name(part)
            TimmEncoder(part, size)
        else:
            make_encoder(part, size, Pretrained.find(part, size, weights_dir))
    return learner.changed(encoder=name)
