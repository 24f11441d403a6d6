"""An autoregressive transformer that writes a caption from one vector."""

import torch
from torch import Tensor, nn

PAD, END, UNKNOWN, FIRST_WORD = range(4)


class CaptionDecoder(nn.Module):
    """The vector takes the place of a start token.

    Args:
        inputs: The length of the vector.
        words: The size of the vocabulary, whose ids start at ``FIRST_WORD``.
        length: The most tokens that it writes, counting ``END``.
        width: The width of its layers.
        layers: Their number.
        heads: The number of attention heads.
    """

    def __init__(self, inputs: int, words: int, length: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.start, self.tokens = nn.Linear(inputs, width), nn.Embedding(FIRST_WORD + words, width)
        self.positions = nn.Parameter(torch.randn(length, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, FIRST_WORD + words))

    def forward(self, vectors: Tensor, written: Tensor) -> Tensor:
        """From unit vectors (N, D) and tokens (N, L): the logits (N, L + 1, ids) of each next token."""
        start = self.start(vectors * vectors.shape[1] ** 0.5)
        x = torch.cat([start[:, None], self.tokens(written)], dim=1) + self.positions[: written.shape[1] + 1]
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.output(x)

    @torch.no_grad()
    def generate(self, vectors: Tensor) -> Tensor:
        """The likeliest token at each step, with ``PAD`` after ``END``."""
        written = vectors.new_zeros(len(vectors), 0, dtype=torch.long)
        for _ in self.positions:
            logits = self(vectors, written)[:, -1]
            logits[:, [PAD, UNKNOWN]] = -torch.inf
            following = logits.argmax(dim=1).masked_fill((written == END).any(dim=1), PAD)
            written = torch.cat([written, following[:, None]], dim=1)
        return written
