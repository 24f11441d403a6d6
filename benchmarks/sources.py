"""Where the gain in CLIP's training step comes from: one change after another, on one batch."""

from collections.abc import Callable, Iterator
from pathlib import Path

import open_clip
import torch
from torch import Tensor, nn

from benchmarks.measuring import CLIP, DEVICE, WEIGHTS, Line, autocast, typical
from eigenlens.backbones import OpenClip
from eigenlens.core.embeddings import Tokens
from eigenlens.datamodules import Flickr8k


def clip_step(data: Path, scratch: Path) -> Iterator[Line]:
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")[::5][:64]
    ours = OpenClip(CLIP, WEIGHTS, "all", "all", preprocess="openai").to(DEVICE)
    stock = open_clip.create_model(CLIP, WEIGHTS, device=DEVICE)
    texts = [str(pair.query.text) for pair in pairs]
    pictures = ours.image.reader
    pixels = pictures.normalize(pictures.preprocess([pair.target.image for pair in pairs])).values.to(DEVICE)
    ids, (short, lengths, total, _) = ours.tokenizer(texts).to(DEVICE), ours.text.reader.preprocess(texts)
    trimmed = Tokens(short.to(DEVICE), lengths.to(DEVICE), total)

    def both_ways(forward: Callable[[], Tensor]) -> Callable[[], None]:
        def work() -> None:
            stock.zero_grad()
            ours.zero_grad()
            with autocast():
                forward().float().sum().backward()

        return work

    def adamw(model: nn.Module, fused: bool | None) -> Callable[[], object]:
        for weight in model.parameters():
            weight.grad = torch.ones_like(weight)
        return torch.optim.AdamW(model.parameters(), 0, fused=fused).step

    def line(part: str, change: str, theirs: Callable[[], object], mine: Callable[[], object]) -> Line:
        return {
            "Part of a CLIP step, 64 pairs": part,
            "Stock": str(typical(theirs, 2)),
            "Ours": str(typical(mine, 2)),
            "What differs": change,
        }

    yield line(
        "Text tower",
        "no padding in any matrix product; the last block only for the pooled token",
        both_ways(lambda: stock.encode_text(ids)),
        both_ways(lambda: ours.text.top(trimmed).values),
    )
    yield line(
        "Image tower",
        "the last block only for the pooled token; QuickGELU in one pass",
        both_ways(lambda: stock.encode_image(pixels)),
        both_ways(lambda: ours.image.top(Tokens.of(pixels)).values),
    )
    yield line("AdamW", "fused", adamw(stock, None), adamw(ours, True))
