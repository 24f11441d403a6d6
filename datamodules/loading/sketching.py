"""How a sketch + text query is varied: at random for training, and step by step for the studies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.records import Item, Sample, Sketch

STROKE_SHARES = (20, 40, 60, 80)
WORD_SHARES = (20, 40, 60, 80)


@dataclass
class SketchAugmentation:
    """What happens to a training query each time it is drawn.

    Args:
        jitter: The strength of the sketch's random affine map. At 1 it turns and shears by up to 30°,
            shifts by up to 30% and zooms by 1 to 2.
        least_strokes: A sketch keeps between this share of its strokes and all of them.
        sketch_dropout: The share of queries that lose their sketch.
        text_dropout: The share that lose their text. No query loses both.
        word_dropout: The share that keep only a random part of their words.
        variants: Draw each sketch in only this many ways, so that they can be cached; null for ever new ones.
    """

    jitter: float = 1.0
    least_strokes: float = 0.6
    sketch_dropout: float = 0.1
    text_dropout: float = 0.1
    word_dropout: float = 0.0
    variants: int | None = None

    def __post_init__(self) -> None:
        for name in ("jitter", "least_strokes", "sketch_dropout", "text_dropout", "word_dropout"):
            value = getattr(self, name)
            require(0 <= value <= 1, f"augmentation.{name} must be from 0 to 1, not {value}.")
        require(
            self.sketch_dropout + self.text_dropout <= 1,
            "augmentation.sketch_dropout and text_dropout must add up to at most 1.",
        )
        require(self.variants is None or self.variants > 0, "augmentation.variants must be above 0, or null.")

    def _variant(self, sketch: Sketch, seed: int) -> Sketch:
        keep = 1 - (1 - self.least_strokes) * (seed * 0.618034 % 1)  # evenly spread for any run of seeds
        return sketch._replace(keep=keep, jitter=self.jitter, seed=seed, passing=self.variants is None)

    def forms(self, query: Item) -> Iterator[Item]:
        """The forms of a query that are worth caching."""
        yield Item(text=query.text)
        if query.sketch:
            for seed in range(self.variants or 1):
                yield Item(sketch=self._variant(query.sketch, seed))

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        text, sketch = sample.query.text or "", sample.query.sketch
        sketch = sketch and self._variant(sketch, int(rng.integers(self.variants or 2**31)))
        if rng.random() < self.word_dropout:
            text = some_words(text, rng.random(), rng)
        lot = rng.random()
        if lot < self.sketch_dropout and text:
            text, sketch = sample.query.text or "", None
        elif lot >= 1 - self.text_dropout and sketch:
            text = ""
        return sample._replace(query=Item(text=text, sketch=sketch))


def some_words(text: str, share: float, rng: np.random.Generator) -> str:
    """That share of the words, but at least one, in their order."""
    words = text.split()
    kept = rng.permutation(len(words))[: max(1, round(share * len(words)))]
    return " ".join(words[at] for at in sorted(kept))


def views(studies: bool, texts: bool = True) -> dict[str, Callable[[Item], Item]]:
    """The ways in which a test query is asked, by the prefix of their metrics. Without texts there is one."""

    def with_strokes(share: int) -> Callable[[Item], Item]:
        return lambda query: query._replace(sketch=query.sketch and query.sketch._replace(keep=share / 100))

    def with_words(share: int) -> Callable[[Item], Item]:
        rng = np.random.default_rng(0)  # anew for each share, so that a larger one only adds words
        return lambda query: query._replace(text=some_words(query.text or "", share / 100, rng))

    asked: dict[str, Callable[[Item], Item]] = {
        "": lambda query: query,
        "text_only_": lambda query: query._replace(sketch=None),
        "sketch_only_": lambda query: query._replace(text=""),
    }
    if studies:
        asked |= {f"strokes{share}_": with_strokes(share) for share in STROKE_SHARES}
        asked |= {f"words{share}_": with_words(share) for share in WORD_SHARES}
    return {name: view for name, view in asked.items() if texts or not name or name.startswith("strokes")}
