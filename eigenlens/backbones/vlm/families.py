"""What differs between VLM families: the picture's tokens, its preprocessing and its positions."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from eigenlens.backbones.pixels import standardized
from eigenlens.backbones.vlm.prompts import SLOT
from eigenlens.core.records import IMAGE_MARK

_AS_BYTES = {"do_rescale": False, "do_normalize": False, "return_tensors": "pt"}


class Family:
    """It holds no weights, so that workers can run it.

    Args:
        tokenizer: The model's.
        processor: Its image processor.
        size: The side, in pixels, of the square that a picture is resized to; None for the model's own.
    """

    language = "language_model"
    """The attribute of the core model that is the language model."""
    around, token = "{}", "<image>"
    notes = 0
    """How many columns :meth:`features` adds for :meth:`positions`."""

    def __init__(self, tokenizer: Any, processor: Any, size: int | None) -> None:
        self.tokenizer, self.processor, self.size = tokenizer, processor, size

    def encode(self, prompt: str) -> list[int]:
        text = prompt.replace(self.token, " ").replace(IMAGE_MARK, self.around.format(self.token))
        image = self.tokenizer.convert_tokens_to_ids(self.token)
        return [SLOT if token == image else token for token in self.tokenizer(text).input_ids]

    def _resized(self, images: list[Image.Image]) -> list[Image.Image]:
        return [image.resize((self.size, self.size)) for image in images] if self.size else images

    def preprocess(self, images: list[Image.Image]) -> dict[str, Any]:
        """The processor's tensors, with ``pixel_values`` as bytes."""
        inputs = dict(self.processor(self._resized(images), **_AS_BYTES))
        return inputs | {"pixel_values": inputs["pixel_values"].to(torch.uint8)}  # padding made them floats

    def normalize(self, pixels: Tensor) -> Tensor:
        return standardized(pixels, self.processor.image_mean, self.processor.image_std, -3)

    def features(self, core: Any, inputs: dict[str, Any]) -> list[Tensor]:
        """Each picture's (tokens, width) input to the language model."""
        return list(core.get_image_features(**inputs, return_dict=True).pooler_output)

    def positions(self, offsets: Tensor, counts: Tensor, notes: Tensor) -> Tensor | None:
        """Position ids, if they are not 0, 1, 2, ...

        Args:
            offsets: (N, L) each token's distance from the picture's first.
            counts: (N, 1) the number of picture tokens.
            notes: (N, tokens, ...) the further columns of :meth:`features`.
        """
        return None


class SmolVLM(Family):
    """Without image splitting, which multiplies the cost by up to 17."""

    language = "text_model"
    around = "<fake_token_around_image><global-img>{}<fake_token_around_image>"

    def preprocess(self, images: list[Image.Image]) -> dict[str, Any]:
        size = {"longest_edge": self.size or self.processor.max_image_size["longest_edge"]}
        options = {"do_image_splitting": False, "size": size, "max_image_size": size}
        batch = self.processor([[image] for image in images], **options, **_AS_BYTES)
        return {"pixel_values": batch["pixel_values"].to(torch.uint8)}


class Qwen2VL(Family):
    """A picture keeps its shape, in at most ``size``² pixels. Its tokens have a row and a column."""

    around, token = "<|vision_start|>{}<|vision_end|>", "<|image_pad|>"
    notes = 1

    def preprocess(self, images: list[Image.Image]) -> dict[str, Any]:
        limits = {"size": {"shortest_edge": 56**2, "longest_edge": self.size**2}} if self.size else {}
        inputs = dict(self.processor(images, **limits, **_AS_BYTES))
        frames = inputs["pixel_values"].unflatten(1, (3, self.processor.temporal_patch_size, -1))
        return inputs | {"pixel_values": frames[:, :, :1].contiguous()}  # a picture's frames are all the same

    def normalize(self, pixels: Tensor) -> Tensor:
        return super().normalize(pixels).expand(-1, -1, self.processor.temporal_patch_size, -1).flatten(1)

    def features(self, core: Any, inputs: dict[str, Any]) -> list[Tensor]:
        """A last column is 1 once for each row of the picture."""
        heights = (inputs["image_grid_thw"][:, 1] // self.processor.merge_size).tolist()
        pictures = [pad(tokens, (0, 1)) for tokens in super().features(core, inputs)]
        for tokens, height in zip(pictures, heights, strict=True):
            tokens[:height, -1] = 1
        return pictures

    def positions(self, offsets: Tensor, counts: Tensor, notes: Tensor) -> Tensor:
        height = (notes != 0).flatten(1).sum(dim=1, keepdim=True)
        width = counts // height.clamp(min=1)
        places = torch.arange(offsets.shape[1], device=offsets.device).expand_as(offsets)
        text = places.where(offsets < 0, places - counts + height.maximum(width))
        grid = torch.stack([0 * offsets, offsets // width.clamp(min=1), offsets % width.clamp(min=1)])
        return torch.where((offsets >= 0) & (offsets < counts), places - offsets + grid, text)


class Phi3V(Family):
    """Its code comes with its weights. The core model is the language model, with the vision tower inside."""

    language = ""

    def encode(self, prompt: str) -> list[int]:
        pieces = [self.tokenizer(piece).input_ids for piece in prompt.split(IMAGE_MARK)]
        return [*pieces[0], SLOT, *pieces[1]] if len(pieces) > 1 else pieces[0]

    def preprocess(self, images: list[Image.Image]) -> dict[str, Any]:
        """Its processor always normalises."""
        return dict(self.processor(self._resized(images), return_tensors="pt"))

    def normalize(self, pixels: Tensor) -> Tensor:
        return pixels

    def features(self, core: Any, inputs: dict[str, Any]) -> list[Tensor]:
        pixels = inputs["pixel_values"]
        crops = core.get_img_features(pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])
        tokens = core.hd_feature_transform(crops, inputs["image_sizes"])
        return list(tokens.split([int(count) for count in inputs["num_img_tokens"]]))


FAMILIES: dict[str, type[Family]] = {
    "idefics3": SmolVLM,
    "smolvlm": SmolVLM,
    "qwen2_vl": Qwen2VL,
    "llava_next": Family,
    "phi3_v": Phi3V,
}
