"""A stand-in for Phi-3.5-V's remote code. It shares the interface, and none of the model."""

import numpy as np
import torch
from torch import nn
from transformers import BaseImageProcessor, Phi3Config, Phi3ForCausalLM


class Config(Phi3Config):
    model_type = "phi3_v"


class Pictures(BaseImageProcessor):
    def __call__(self, images, return_tensors):
        pixels = torch.tensor(np.stack([image.resize((2, 2)) for image in images]) / 255.0).float()
        counts = [2 + (image.width > image.height) for image in images]
        return {
            "pixel_values": pixels[:, None],
            "image_sizes": torch.tensor(counts),
            "num_img_tokens": counts,
        }


class Vision(nn.Linear):
    def get_img_features(self, pixels):
        return self(pixels.flatten(1, 2))

    def hd_feature_transform(self, crops, sizes):
        return torch.cat([picture[0, :size] for picture, size in zip(crops, sizes, strict=True)])


class Model(Phi3ForCausalLM):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.model.vision_embed_tokens = Vision(3, config.hidden_size)
