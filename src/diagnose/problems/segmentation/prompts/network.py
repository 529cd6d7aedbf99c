"""A Segment Anything model: a slow encoder of pictures, and a quick decoder of prompts.

Kirillov et al. 2023, "Segment Anything"; Ravi et al. 2024, "SAM 2: Segment Anything in Images and Videos".
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from diagnose.base.errors import UserError
from diagnose.base.files import digest_file, digest_json
from diagnose.learning.encoders.hugging_face import load_whole, quiet_transformers
from diagnose.learning.encoders.names import DEFAULT_CLICK_MODEL
from diagnose.learning.encoders.repositories import blueprint_of, weights_of
from diagnose.problems.segmentation.prompts.proposals import EncodedPicture, Proposal, resized

SIDE = 512  # of SAM 2's input. It was trained on 1024, which takes four times as long
_STRIDES = (4, 8, 16)  # of SAM 2's maps
_THUMBNAIL = 128
_SAM_1, _SAM_2 = ("sam",), ("sam2", "sam2_video")


class PromptNetwork:
    """Positions are (x, y) as shares of the picture's width and height."""

    def __init__(self, folder: Path, device: torch.device, side: int = SIDE) -> None:
        """SAM 2 takes a smaller `side` than it was trained on. SAM 1 has learnt its positions, and keeps its own."""
        blueprint = blueprint_of(folder)
        kind = blueprint.get("config", {}).get("model_type")
        if kind not in _SAM_1 + _SAM_2:
            raise UserError(f"It is no SAM or SAM 2 model. Set click_model to one, such as {DEFAULT_CLICK_MODEL}.")
        self.device, self._is_sam_2 = device, kind in _SAM_2
        model, self._processor = _load_sam_2(folder, side) if self._is_sam_2 else _load_sam_1(folder)
        self._model = model.to(device).eval()
        self.side: int = model.config.prompt_encoder_config.image_size
        self.digest = digest_json([digest_file(weights_of(folder)), blueprint, self.side])

    def call_while_encoding(self, callback: Callable[[], None]) -> None:
        """Has the encoder call this between its layers. It may wait there, or raise to give the picture up."""
        for layer in self._model.vision_encoder.modules():
            if isinstance(layer, nn.Linear):
                layer.register_forward_pre_hook(lambda *_: callback())

    @torch.inference_mode()
    def encode(self, picture: np.ndarray) -> EncodedPicture:
        """Takes uint8 [h, w, 3], with square pixels."""
        inputs = self._processor(images=picture, input_data_format="channels_last", return_tensors="pt")
        maps = self._model.get_image_embeddings(inputs["pixel_values"].to(self.device))
        height, width = (self.side, self.side) if self._is_sam_2 else inputs["reshaped_input_sizes"][0].tolist()
        maps = maps if self._is_sam_2 else [maps]
        thumbnail = np.asarray(Image.fromarray(picture).resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR))
        return EncodedPicture([each.half().cpu().contiguous() for each in maps], (height, width), thumbnail)

    @torch.inference_mode()
    def decode(
        self,
        encoded: EncodedPicture,
        *,
        points: Sequence[tuple[float, float, bool]] = (),
        box: Sequence[float] | None = None,
        hint: np.ndarray | None = None,
        several: bool = False,
    ) -> list[Proposal]:
        """Returns the model's guess, or `several` of them, such as a part and the whole.

        A point says whether it is inside. The `box` is left, top, right and bottom. The `hint` has the logits of an
        outline to start from, over the whole picture, at any size.
        """
        height, width = encoded.extent
        scale = torch.tensor([width, height])
        covered = round(height / 4), round(width / 4)
        prompts: dict[str, Tensor] = {}
        if points:  # the model counts from the centre of the first pixel
            prompts["input_points"] = (torch.tensor([point[:2] for point in points]) * scale - 0.5)[None, None]
            prompts["input_labels"] = torch.tensor([int(point[2]) for point in points])[None, None]
        if box is not None:
            prompts["input_boxes"] = (torch.tensor(box).view(2, 2) * scale - 0.5).view(1, 1, 4)
        if hint is not None:
            prompts["input_masks"] = torch.full((1, 1, self.side // 4, self.side // 4), float(hint.min()))
            prompts["input_masks"][0, 0, : covered[0], : covered[1]] = torch.from_numpy(resized(hint, covered))
        maps = [each.to(self.device, torch.float32) for each in encoded.maps]
        outputs = self._model(
            image_embeddings=maps if self._is_sam_2 else maps[0],
            multimask_output=several,
            **{name: prompt.to(self.device) for name, prompt in prompts.items()},
        )
        logits = outputs.pred_masks[0, 0, :, : covered[0], : covered[1]].cpu().numpy()
        return list(map(Proposal, logits, outputs.iou_scores[0, 0].tolist()))


def _load_sam_1(folder: Path) -> tuple[Any, Any]:
    transformers = quiet_transformers()
    return load_whole(transformers.SamModel, folder), transformers.SamImageProcessor.from_pretrained(folder)


def _load_sam_2(folder: Path, most: int) -> tuple[Any, Any]:
    transformers = quiet_transformers()
    config = transformers.Sam2Config.from_pretrained(folder)
    side = min(most, config.prompt_encoder_config.image_size)
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in _STRIDES]
    processor = transformers.Sam2ImageProcessor.from_pretrained(folder, size={"height": side, "width": side})
    return load_whole(transformers.Sam2Model, folder, config=config), processor
