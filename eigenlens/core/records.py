"""What a dataset is parsed into. All four tasks use the same few records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import relpath
from pathlib import Path
from typing import NamedTuple

IMAGE_MARK = "<|image_1|>"
"""Where the picture stands in an MMEB text."""


class Regions(NamedTuple):
    """One image's precomputed region features: a row of a ``.npy`` file."""

    file: str
    row: int


class Sketch(NamedTuple):
    """A drawing, and how it is to be varied."""

    file: str
    traced: bool = False
    """The file is a photo, from which the sketch is synthesised."""
    keep: float = 1.0
    """The share of the strokes that is drawn."""
    jitter: float = 0.0
    """The strength of a random affine map; 1 is TASK-former's."""
    seed: int = 0
    passing: bool = False
    """It is drawn once only, so its features are not worth caching."""


class Item(NamedTuple):
    """One thing to embed: any of a picture (its absolute path), a text, regions and a sketch."""

    image: str | None = None
    text: str | None = None
    regions: Regions | None = None
    sketch: Sketch | None = None

    def files(self) -> tuple[str, ...]:
        """The picture files that it needs."""
        return tuple(filter(None, (self.image, self.sketch and self.sketch.file)))

    def describe(self, root: Path) -> dict[str, str]:
        """Its parts as text, with files relative to ``root``."""
        parts = {
            "image": self.image and relpath(self.image, root),
            "regions": self.regions and f"{relpath(self.regions.file, root)}[{self.regions.row}]",
            "sketch": self.sketch and "traced from " * self.sketch.traced + relpath(self.sketch.file, root),
            "text": self.text,
        }
        return {name: text for name, text in parts.items() if isinstance(text, str)}


class Sample(NamedTuple):
    """One training row: a query and the target that it should retrieve."""

    query: Item
    target: Item
    row: int = 0
    """Where the user finds this sample in the training file."""
    labels: tuple[str, ...] = ()
    """What the target shows."""
    negatives: tuple[Item, ...] = ()
    """Targets that are known to be wrong."""
    subset: str = ""
    """Which training file, where there are several."""

    def items(self) -> tuple[Item, ...]:
        return self.query, self.target, *self.negatives


class Question(NamedTuple):
    """One evaluation query."""

    query: Item
    answers: tuple[Item, ...]
    """Retrieving any of them is a hit. Empty when the benchmark withholds them."""
    excluded: Item | None = None
    """Never retrieved: the reference image in most composed benchmarks."""
    candidates: tuple[Item, ...] | None = None
    """What this query chooses among, when that is less than the gallery."""
    name: str = ""


@dataclass(frozen=True)
class Task:
    """Questions asked of one gallery, reported as ``<prefix>recall@K``."""

    questions: Sequence[Question]
    gallery: Sequence[Item]
    ks: tuple[int, ...]
    prefix: str = ""
    reverse: bool = False
    """The questions are the model's targets and the gallery its queries, as in image-to-text."""
    lost: int = 0
    """Further questions whose own files are unreadable. Each counts as a miss."""

    def sides(self) -> tuple[Sequence[Item], Sequence[Item]]:
        """The items to embed as queries, and those to embed as targets."""
        asked = [question.query for question in self.questions]
        return (self.gallery, asked) if self.reverse else (asked, self.gallery)


@dataclass(frozen=True)
class Split:
    """Everything that is evaluated on one split. Its tasks share their embeddings."""

    name: str
    tasks: Sequence[Task]
    protocol: dict[str, object] = field(default_factory=dict)

    @property
    def has_answers(self) -> bool:
        return any(question.answers for task in self.tasks for question in task.questions)

    @cached_property
    def distinct(self) -> tuple[list[Item], list[Item]]:
        """The distinct queries and the distinct targets of all tasks, in order of first use."""
        sides = [task.sides() for task in self.tasks]
        return (
            list(dict.fromkeys(item for queries, _ in sides for item in queries)),
            list(dict.fromkeys(item for _, targets in sides for item in targets)),
        )

    def items(self) -> Iterator[Item]:
        for side in self.distinct:
            yield from side
