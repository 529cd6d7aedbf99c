"""Puts a file's weights into one of the networks that are written out here."""

from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor, nn

from diagnose.base.errors import UserError


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Returns the tensors of a safetensors file, or of one of torch's, in which no code is run."""
    from safetensors import SafetensorError  # here, so that training from scratch needs none
    from safetensors.torch import load_file

    try:
        return load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (SafetensorError, UnpicklingError, RuntimeError, EOFError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"The weights in {path} do not load ({reason}). The file is truncated or of another kind. Fetch it again."
        ) from None


def with_tensors(build: Callable[[], nn.Module], tensors: dict[str, Tensor], path: Path) -> nn.Module:
    """Returns the network with the weights that were read from `path`. Those of other layers are passed over."""
    with torch.device("meta"):  # drawing random weights would take longer than reading these
        network = build()
    wanted = network.state_dict()
    counts = {name: torch.tensor(0) for name in wanted if name.endswith("num_batches_tracked")}  # older files lack them
    tensors = counts | tensors
    missing = sorted(wanted.keys() - tensors.keys())
    if missing:
        raise UserError(f"The weights in {path} lack {len(missing)} of the model's tensors, such as {missing[0]}.")
    for name, like in wanted.items():
        if tensors[name].shape != like.shape:
            raise UserError(f"The weights in {path} are another model's: {name} has another shape. Fetch them again.")
    copies = {name: tensors[name].to(like.dtype, copy=True) for name, like in wanted.items()}
    if not all(values.sum().isfinite() for values in copies.values()):
        raise UserError(f"The weights in {path} hold NaN. Fetch or save them again.")
    network.load_state_dict(copies, assign=True)
    return network
