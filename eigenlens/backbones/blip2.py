"""BLIP-2 through transformers: a frozen, cached ViT under a trained Q-Former."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from eigenlens.backbones import portable
from eigenlens.backbones.base import Backbone, Composer
from eigenlens.backbones.hub import load_model, loading
from eigenlens.backbones.pixels import Decode, Fit, PictureReader, Pixels
from eigenlens.backbones.readers import TextReader
from eigenlens.backbones.tower import Tower
from eigenlens.core.embeddings import Embeddings, Tokens

_PUNCTUATION = re.compile(r'[.!"()*#:;~]')


class Blip2(Backbone):
    """A ``Blip2ForImageTextRetrieval`` model, for composed retrieval.

    Args:
        name: A model on the Hugging Face hub, or a folder saved by ``save_pretrained``.
        passes: How often the Q-Former runs for a query. With 2, as in TME, its learned tokens first attend
            to the reference, and then meet the text without it. With 1 they do both at once.
        text_length: Texts are cut to this many tokens.
        strip_punctuation: Drop the marks that LAVIS drops. Commas and question marks stay.
        fit: How a picture becomes square: ``targetpad``, ``crop``, ``pad`` or ``squash``.
        decode: ``reduced`` decodes large JPEGs at a fraction of their size; ``full`` never does.
    """

    fusion = "composer"

    def __init__(
        self,
        name: str = "Salesforce/blip2-itm-vit-g",
        passes: Literal[1, 2] = 2,
        text_length: int = 32,
        strip_punctuation: bool = True,
        fit: Fit = "targetpad",
        decode: Decode = "reduced",
    ) -> None:
        with loading(name):
            from transformers import AutoTokenizer, Blip2ForImageTextRetrieval

            model = load_model(Blip2ForImageTextRetrieval, name, ["itm_head"], dtype=torch.float32)
            tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right", trust_remote_code=False)
        pixels = Pixels(model.config.vision_config.image_size, fit=fit, decode=decode)
        text = Tower(
            TextReader(tokenize := _Tokenize(tokenizer, text_length, strip_punctuation)), settings=None
        )
        super().__init__(
            _VisionTower(model.vision_model, pixels), text, model.config.image_text_hidden_size, 0.07
        )
        self.composer: QFormerComposer = QFormerComposer(model, passes)
        self._tokenize = tokenize

    def portable_tokenizer(self) -> portable.Portable:
        given = self._tokenize
        cleaning = [portable.without(_PUNCTUATION.pattern, " ")] * given.strip_punctuation
        plain, pad_id = portable.from_transformers(given.tokenizer), given.tokenizer.pad_token_id
        return portable.Portable(portable.prepared(plain, cleaning, given.length, pad_id, fixed=False))

    def features(self, parts: Mapping[str, Tokens]) -> Tensor:
        if "text" not in parts:
            return self.composer.target(parts["image"]).vectors
        if "image" not in parts:
            return self.composer.text(parts["text"])
        return self.composer.query(parts["image"], parts["text"]).vectors


class _Tokenize:
    def __init__(self, tokenizer: Any, length: int, strip_punctuation: bool) -> None:
        self.tokenizer, self.length, self.strip_punctuation = tokenizer, length, strip_punctuation

    def __call__(self, texts: Sequence[str]) -> Tokens:
        texts = [_PUNCTUATION.sub(" ", text) if self.strip_punctuation else text for text in texts]
        batch = self.tokenizer(
            texts, padding=True, truncation=True, max_length=self.length, return_tensors="pt"
        )
        return Tokens.of(batch.input_ids, batch.attention_mask.sum(dim=1))


class _VisionTower(Tower):
    """Only the final LayerNorm is trained, so the cache holds what enters it."""

    def __init__(self, model: Any, pixels: Pixels) -> None:
        super().__init__(PictureReader(pixels), settings=pixels)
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
    """The Q-Former's learned tokens attend to the image. A query is read at its text's first token."""

    def __init__(self, model: Any, passes: int) -> None:
        super().__init__()
        self.passes = passes
        self.query_tokens: nn.Parameter = model.query_tokens
        self.embeddings, self.qformer = model.embeddings, model.qformer
        self.vision_projection, self.text_projection = model.vision_projection, model.text_projection

    def _learned(self, image: Tokens) -> Tensor:
        return self.query_tokens.expand(image.values.shape[0], -1, -1)

    def _look_at(self, image: Tokens) -> Tensor:
        return self.qformer(
            query_embeds=self._learned(image), encoder_hidden_states=image.values
        ).last_hidden_state

    def query(self, image: Tokens, text: Tokens) -> Embeddings:
        at_once, count = self.passes == 1, self.query_tokens.shape[1]
        first = self._learned(image) if at_once else self._look_at(image)
        states = self.qformer(
            query_embeds=self.embeddings(input_ids=text.values, query_embeds=first),
            query_length=count if at_once else 0,  # how many tokens attend to the image; by default all
            attention_mask=pad(text.mask, (count, 0), value=True).long(),
            encoder_hidden_states=image.values if at_once else None,
        ).last_hidden_state
        return Embeddings(normalize(self.text_projection(states[:, count]).float(), dim=-1))

    def text(self, text: Tokens) -> Tensor:
        """A text alone, as BLIP-2 was pretrained to embed it."""
        states = self.qformer(
            query_embeds=self.embeddings(input_ids=text.values),
            query_length=0,
            attention_mask=text.mask.long(),
        ).last_hidden_state
        return normalize(self.text_projection(states[:, 0]).float(), dim=-1)

    def target(self, image: Tokens) -> Embeddings:
        tokens = normalize(self.vision_projection(self._look_at(image)).float(), dim=-1)
        return Embeddings(normalize(tokens.mean(dim=1), dim=-1), {"tokens": tokens})
