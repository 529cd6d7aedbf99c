"""Settings of a selection."""

from typing import Literal

from pydantic import Field

from diagnose.base.config import Settings

WARY_AT_FIRST = "triage"  # the strategy whose first batch keeps close to the labels, and so is no fair sample
NO_GROUP = -1  # of an image that has no value in the column over which a batch is spread


class SelectionSettings(Settings):
    """How a strategy measures similarity and searches. A strategy ignores the settings that it has no use for."""

    embedding: Literal["gradients", "features"] = Field("gradients", description="What the kernel compares.")
    similarity: Literal["cosine", "shifted"] = Field("cosine", description="The cosine S, or (S + 1) / 2.")
    eta: float = Field(1.0, ge=0, description="η: scales similarity to the labelled ID images.")
    nu: float = Field(1.0, ge=0, description="ν: scales similarity to the labelled OOD images.")
    ridge: float = Field(1.0, ge=0, description="λ: added to the diagonal of the log-determinant kernel.")
    optimizer: Literal["exact", "stochastic"] = Field("exact", description="Exact or stochastic greedy.")
    epsilon: float = Field(0.01, gt=0, lt=1, description="Stochastic greedy's slack: smaller looks at more images.")
    exact_up_to: int | None = Field(
        None, ge=0, description="Facility location samples a pool larger than this; by default, by the cost."
    )
    fused: bool = Field(False, description="On CUDA, facility location's gains as one Triton kernel. Unmeasured.")
    glister_step: float = Field(0.01, gt=0, description="The size of GLISTER's step on the last layer.")
    engine: Literal["torch", "submodlib"] = Field("torch", description="submodlib is a slow reference.")
