"""The ways to run an encoder that encoder_speed.py tries. Each turns a network into a function of a batch."""

import copy
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from diagnose.learning.encoders.encoder import Encoder, TimmEncoder
from diagnose.learning.encoders.features import loaded_encoder
from diagnose.learning.encoders.hugging_face import HuggingFaceEncoder
from diagnose.learning.encoders.pooling import stage_means
from diagnose.learning.encoders.weights import Pretrained
from diagnose.project.exporting.graphs import Graph, to_onnx

SIZE, CPU = 112, torch.device("cpu")
Run = Callable[[Tensor], np.ndarray]  # from images [n, 3, SIZE, SIZE] to their features


class Means(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, images: Tensor) -> Tensor:
        return stage_means(self.encoder(images))


def _own(name: str) -> Means:
    return Means(copy.deepcopy(loaded_encoder(Pretrained.find(name, SIZE), CPU))).eval()


def _running(network: Callable[[Tensor], Tensor]) -> Run:
    return torch.inference_mode()(lambda images: network(images).float().numpy())


def as_shipped(name: str) -> Run:
    return _running(_own(name))


def of_library(name: str) -> Run:
    found = Pretrained.find(name, SIZE)
    if found.blueprint:
        encoder: Encoder = HuggingFaceEncoder(name, SIZE, found.blueprint, Path(found.path).parent)
    else:
        encoder = TimmEncoder(name, SIZE, found.path)
    return _running(Means(encoder).eval().to(memory_format=torch.channels_last))


def channels_first(name: str) -> Run:
    network = _own(name).to(memory_format=torch.contiguous_format)
    return _running(lambda images: network(images.contiguous()))


def folded_norms(name: str) -> Run:
    network = _own(name)
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (first, convolution), (second, norm) in pairwise(children):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, nn.Identity())
    return _running(network)


def plain_attention(name: str) -> Run:
    return sdpa_kernel(SDPBackend.MATH)(as_shipped(name))


def fixed_positions(name: str) -> Run:
    network = _own(name)
    if positions := getattr(network.encoder.model, "_positions", None):
        network.encoder.model._positions = cache(positions)
    return _running(network)


def bf16(name: str) -> Run:
    return torch.autocast("cpu", torch.bfloat16)(as_shipped(name))


def bf16_rounding(name: str) -> Run:
    """The numbers of `bf16` at the speed of fp32, for judging its accuracy on a CPU without the instructions."""
    network = _own(name).bfloat16().float()
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16().float())
            layer.register_forward_hook(lambda _, __, output: output.bfloat16().float())
    return _running(network)


@cache
def onnx_file(name: str) -> bytes:
    return to_onnx(Graph(_own(name), "images", torch.rand(2, 3, SIZE, SIZE), {0: "n"}, ["features"]), {})


def _in_onnx_runtime(model: bytes) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images.contiguous().numpy()})[0]


def onnx_runtime(name: str) -> Run:
    return _in_onnx_runtime(onnx_file(name))


def onnx_runtime_int8(name: str) -> Run:
    """Activations are scaled by the range of their batch, so only batches of one give each image its own features."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load_from_string(onnx_file(name))
    del model.graph.value_info[:]  # which the quantiser's own inference of shapes contradicts
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(model, Path(folder, "int8.onnx"), per_channel=True, reduce_range=True)
        return _in_onnx_runtime(Path(folder, "int8.onnx").read_bytes())


def openvino(name: str) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it cannot be loaded, and call out
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(core.read_model(onnx_file(name)), "CPU", settings)
    return lambda images: compiled(images.contiguous().numpy())[0]
