"""Segment Anything models with random weights, which encode a picture in a few milliseconds."""

import torch

from diagnose.learning.encoders.hugging_face import quiet_transformers

SIDE = 64
_DECODER = {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 16}
_PROMPTS = {"hidden_size": 32, "image_size": SIDE, "mask_input_channels": 8}


def save_sam_2(folder):
    transformers = quiet_transformers()
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 1, 1],
        "window_size_per_stage": [4, 2, 2, 2],
        "global_attention_blocks": [],
    }
    vision = {
        "backbone_config": backbone,
        "backbone_channel_list": [64, 32, 16, 8],
        "backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)],
        "fpn_hidden_size": 32,
    }
    config = transformers.Sam2Config(vision_config=vision, prompt_encoder_config=_PROMPTS, mask_decoder_config=_DECODER)
    processor = transformers.Sam2ImageProcessor(size={"height": SIDE, "width": SIDE})
    return _save(transformers.Sam2Model, config, processor, folder)


def save_sam_1(folder):
    transformers = quiet_transformers()
    vision = {"hidden_size": 16, "output_channels": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision |= {"image_size": SIDE, "window_size": 2, "global_attn_indexes": [], "num_pos_feats": 16, "mlp_dim": 16}
    config = transformers.SamConfig(vision_config=vision, prompt_encoder_config=_PROMPTS, mask_decoder_config=_DECODER)
    processor = transformers.SamImageProcessor(size={"longest_edge": SIDE}, pad_size={"height": SIDE, "width": SIDE})
    return _save(transformers.SamModel, config, processor, folder)


def _save(model_class, config, processor, folder):
    """The library's own first weights are so small that no prompt would show in the logits."""
    torch.manual_seed(0)
    model = model_class(config)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(std=1 if "embed" in name and tensor.ndim == 2 else tensor[0].numel() ** -0.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
