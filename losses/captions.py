"""TASK-former's L_d: the sketch and image vectors should hold enough to write the caption."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from eigenlens.core.errors import require
from eigenlens.core.words import commonest, words
from eigenlens.losses.base import Context, Loss
from eigenlens.losses.decoder import END, FIRST_WORD, PAD, UNKNOWN, CaptionDecoder
from eigenlens.losses.step import Step


class Captioning(Loss):
    """The teacher-forced cross-entropy of each row's text, decoded from its sketch and from its image.

    The decoder never sees the text's vector, and always has to write the whole text, whatever
    augmentation dropped from the query. The value is a mean over words.

    Args:
        weight: The factor of this term in the total.
        layers: The decoder's depth.
        heads: Its number of attention heads.
        width: Its width.
        vocabulary: It knows this many of the training texts' commonest words.
        length: Texts are cut to this many words.
    """

    needs = ("query_sketch",)

    def __init__(
        self,
        weight: float = 0.01,
        layers: int = 6,
        heads: int = 8,
        width: int = 512,
        vocabulary: int = 10_000,
        length: int = 32,
    ) -> None:
        super().__init__(weight)
        require(min(layers, heads, vocabulary, length) >= 1, "The caption decoder's sizes must be 1 or more.")
        require(width % heads == 0, f"The decoder's width {width} must be a multiple of its {heads} heads.")
        self.shape, self.limit, self.length = (width, layers, heads), vocabulary, length
        self.words: list[str] = []

    def lacks(self, context: Context) -> str | None:
        return (
            None
            if any(words(sample.query.text or "") for sample in context.samples)
            else "there are no texts"
        )

    def build(self, context: Context) -> None:
        texts = [sample.query.text or "" for sample in context.samples]
        self.words = commonest(texts, self.limit)
        number = {word: at for at, word in enumerate(self.words, FIRST_WORD)}
        rows = [[*(number.get(word, UNKNOWN) for word in words(text)[: self.length]), END] for text in texts]
        captions = pad_sequence([torch.tensor(row, dtype=torch.int32) for row in rows], True, PAD)
        self.captions: Tensor
        self.register_buffer("captions", captions, persistent=False)
        self.decoder = CaptionDecoder(context.width, len(self.words), captions.shape[1], *self.shape)

    def forward(self, step: Step) -> Tensor:
        vectors = torch.stack([step.extras["query_sketch"], step.own_targets])
        captions = self.captions[step.ids].long().repeat(2, 1)
        if captions.is_cpu:  # on a GPU, finding the longest would cost more than the padding
            captions = captions[:, : int((captions != PAD).sum(dim=1).max())]
        return step.mean_of_given(
            step.shared(self._per_word, vectors.flatten(0, 1), captions).view(2, -1), vectors
        )

    def _per_word(self, vectors: Tensor, captions: Tensor) -> Tensor:
        logits = self.decoder(vectors, captions[:, :-1])
        terms = cross_entropy(logits.flatten(0, 1), captions.flatten(), ignore_index=PAD, reduction="none")
        return terms.view_as(captions).sum(dim=1) / (captions != PAD).sum(dim=1)

    def generate(self, vectors: Tensor) -> list[str]:
        """A caption for each of some sketch or image vectors (N, D), by greedy decoding."""
        rows = self.decoder.generate(vectors).tolist()
        return [" ".join(self.words[at - FIRST_WORD] for at in row if at >= FIRST_WORD) for row in rows]

    def get_extra_state(self) -> Any:
        return self.words

    def set_extra_state(self, state: Any) -> None:
        self.words = state
