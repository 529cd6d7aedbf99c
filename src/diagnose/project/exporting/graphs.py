"""Writes torch modules as ONNX."""

import json
import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.fx.config
from torch import Tensor, nn


@dataclass(frozen=True)
class Graph:
    """A module with one input, as one ONNX file holds it."""

    module: nn.Module
    input_name: str
    example: Tensor
    free_axes: Mapping[int, object]  # of the input, each with its name
    outputs: list[str]

    @classmethod
    def of_images(cls, module: nn.Module, shape: list[int], outputs: list[str]) -> Self:
        """Returns the graph that takes any number of uint8 images of this shape."""
        return cls(module, "images", torch.zeros(2, *shape, dtype=torch.uint8), {0: "n"}, outputs)

    def with_any_parts(self, channels: int) -> Self:
        """Returns the graph whose images may have any number of parts side by side."""
        example = self.example.new_zeros(*self.example.shape[:3], 3 * channels * 5)
        return replace(self, example=example, free_axes={0: "n", 3: 3 * channels * torch.export.Dim("parts", min=2)})


def to_onnx(graph: Graph, description: Mapping[str, object]) -> bytes:
    """Returns the file, with the `description` in its metadata."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    torch.fx.config.do_not_emit_stack_traces = True  # which take time, and are dropped below
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph.module,
            (graph.example,),
            input_names=[graph.input_name],
            output_names=graph.outputs,
            dynamic_shapes=(dict(graph.free_axes),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths in them
    model.metadata_props.add(key="diagnose", value=json.dumps(description))
    return model.SerializeToString()
