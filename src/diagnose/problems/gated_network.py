"""A stored model as torch modules, from uint8 pixels to answers. ONNX traces them."""

import torch
from torch import Tensor, nn

from diagnose.learning.calibration.fitting import Calibration
from diagnose.learning.cases.network import CaseLayer, CaseNetwork
from diagnose.learning.head import Head
from diagnose.learning.networks import LastStageLayer, Network, as_input


class GateOnMaps(nn.Module):
    """The gate with the layer whose features it reads. From an encoder's maps to P(ID)."""

    def __init__(self, layer: nn.Module, gate: nn.Module) -> None:
        super().__init__()
        assert isinstance(layer, LastStageLayer)
        self.layer, self.gate = layer, gate

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.gate(self.layer.features(maps), self.layer.lengths(maps))


class GatedNetwork(nn.Module):
    """From uint8 [n, size, size, 3 × pictures] to the head's predictions [n, k] and P(ID) [n].

    The gate reads the network `of_gate`, at `gate_size`. If that has the same encoder, one pass serves both.
    """

    def __init__(
        self, network: Network, predictions: nn.Module, of_gate: Network, gate_size: int, gate: nn.Module
    ) -> None:
        super().__init__()
        self.network, self.predictions = network, predictions
        self.gate, self.gate_size = GateOnMaps(of_gate.head, gate), gate_size
        # Compared here, since the exporter gives each module a stand-in, and no two of those are the same.
        self.gate_encoder = None if of_gate.encoder is network.encoder else of_gate.encoder

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        network, inputs = self.network, as_input(images)
        if self.gate_encoder is not None:
            return self.predictions(network(inputs)), self.p_id(images)
        if not isinstance(network, CaseNetwork):
            return self.on_maps(network.encoder(inputs))
        logits, maps = network.with_maps(inputs)
        return self.predictions(logits), self.gate([stage.mean(1) for stage in maps])

    def on_maps(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self.predictions(self.network.head(maps)), self.gate(maps)

    def p_id(self, images: Tensor) -> Tensor:
        """Returns P(ID) alone, for uint8 images of the gate's size or a larger one."""
        inputs, size = as_input(images), self.gate_size
        if inputs.shape[-1] != size:
            inputs = nn.functional.interpolate(inputs, (size, size), mode="bilinear", antialias=True)
        encoder = self.network.encoder if self.gate_encoder is None else self.gate_encoder
        return self.gate(encoder(inputs))

    def halves(self) -> tuple[nn.Module, nn.Module]:
        """Returns what describes the pictures of a whole case, and what pools the descriptions into an answer."""
        assert isinstance(self.network, CaseNetwork)
        return _Describing(self.network).eval(), _Pooling(self.network.head, self.predictions).eval()


class CalibratedPredictions(nn.Module):
    """The head's predictions, after `Calibration.apply` in a form that ONNX traces."""

    slopes: Tensor | None
    offsets: Tensor | None

    def __init__(self, head: Head, calibration: Calibration | None) -> None:
        super().__init__()
        self.head = head
        self.register_buffer("slopes", torch.tensor(calibration.slopes) if calibration else None)
        self.register_buffer("offsets", torch.tensor(calibration.offsets) if calibration else None)

    def forward(self, logits: Tensor) -> Tensor:
        if self.slopes is not None and self.offsets is not None:
            logits = logits[:, :-1] * self.slopes + self.offsets
        return self.head.predictions(logits)


class _Describing(nn.Module):
    """From uint8 [n, size, size, 3] to [n, width]."""

    def __init__(self, network: CaseNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network.describe(as_input(images))


class _Pooling(nn.Module):
    """From [n, parts, channels, width] to the predictions [n, k] and the evidence [n, parts, k]."""

    def __init__(self, layer: CaseLayer, predictions: nn.Module) -> None:
        super().__init__()
        self.layer, self.predictions = layer, predictions

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, evidence = self.layer(features)
        return self.predictions(logits), evidence
