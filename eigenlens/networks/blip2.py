"""BLIP-2 through transformers: a frozen, cached ViT under a trained Q-Former."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn.functional import normalize

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import InputError
from eigenlens.networks.composers import Composer
from eigenlens.networks.pixels import Fit, Pixels
from eigenlens.networks.tower import Backbone, Reader, Tokens, Tower

_MEAN, _STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class Blip2(Backbone):
    """A ``Blip2ForImageTextRetrieval`` model, for composed retrieval.

    Args:
        name: A model on the Hugging Face hub, or a folder saved by ``save_pretrained``.
        text_length: Texts are cut to this many tokens.
        fit: How a picture becomes square: ``targetpad``, ``crop``, ``pad`` or ``squash``.
    """

    def __init__(
        self, name: str = "Salesforce/blip2-itm-vit-g", text_length: int = 32, fit: Fit = "targetpad"
    ) -> None:
        super().__init__()
        from transformers import AutoTokenizer, Blip2ForImageTextRetrieval  # slow to import

        try:
            model: Any = Blip2ForImageTextRetrieval.from_pretrained(name, dtype=torch.float32)
            tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right", trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the BLIP-2 model {name}: {str(error).splitlines()[0][:200]}\n"
                "To use a local copy, pass --model.backbone.name FOLDER."
            ) from error
        self.width = model.config.image_text_hidden_size
        pixels = Pixels(model.config.vision_config.image_size, _MEAN, _STD, fit)
        self.image = _VisionTower(model.vision_model, pixels)
        self.text = Tower(Reader("text", _Tokenize(tokenizer, text_length)), settings=None)
        self.composer = QFormerComposer(model)


class _Tokenize:
    def __init__(self, tokenizer: Any, length: int) -> None:
        self.tokenizer, self.length = tokenizer, length

    def __call__(self, texts: Sequence[str]) -> Tokens:
        batch = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=self.length, return_tensors="pt"
        )
        return Tokens.of(batch.input_ids, batch.attention_mask.sum(dim=1))


class _VisionTower(Tower):
    """Only the final LayerNorm is trained, so the cache holds what enters it."""

    def __init__(self, model: Any, pixels: Pixels) -> None:
        super().__init__(Reader("image", pixels), settings=pixels)
        self.model = model.requires_grad_(False)
        model.post_layernorm.requires_grad_(True)

    def stem(self, raw: Tokens) -> Tokens:
        hidden = self.model.encoder(inputs_embeds=self.model.embeddings(raw.values)).last_hidden_state
        device = hidden.device.type
        if torch.is_autocast_enabled(device):  # the residual stream is float32: twice the disk space
            hidden = hidden.to(torch.get_autocast_dtype(device))
        return Tokens.of(hidden)

    def top(self, hidden: Tokens) -> Tokens:
        return hidden._replace(values=self.model.post_layernorm(hidden.values.float()))


class QFormerComposer(Composer):
    """The Q-Former's learned tokens attend to the image; for a query, the text joins them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.query_tokens: nn.Parameter = model.query_tokens
        self.embeddings, self.qformer = model.embeddings, model.qformer
        self.vision_projection, self.text_projection = model.vision_projection, model.text_projection

    def query(self, image: Tokens, text: Tokens) -> Embeddings:
        learned = self.query_tokens.expand(len(image.values), -1, -1)
        count = learned.shape[1]
        states = self.qformer(
            query_embeds=self.embeddings(input_ids=text.values, query_embeds=learned),
            query_length=count,  # without it the text would attend to the image as well
            attention_mask=nn.functional.pad(text.mask, (count, 0), value=True).long(),
            encoder_hidden_states=image.values,
        ).last_hidden_state
        return Embeddings(normalize(self.text_projection(states[:, count]).float(), dim=-1))

    def target(self, image: Tokens) -> Embeddings:
        learned = self.query_tokens.expand(len(image.values), -1, -1)
        states = self.qformer(query_embeds=learned, encoder_hidden_states=image.values).last_hidden_state
        tokens = normalize(self.vision_projection(states).float(), dim=-1)
        return Embeddings(normalize(tokens.mean(dim=1), dim=-1), {"tokens": tokens})
