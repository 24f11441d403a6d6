"""What a dataset is parsed into. All four tasks use the same few records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import relpath
from pathlib import Path
from typing import Literal, NamedTuple

from eigenlens.core.pictures import Picture

Side = Literal["query", "target"]
SIDES: tuple[Side, Side] = "query", "target"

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

    def with_pictures(self, pictures: Mapping[str, Picture]) -> Item:
        """The same item, with each address that ``pictures`` has replaced by that picture."""
        image, text, regions, sketch = self
        sketch = sketch and sketch._replace(file=pictures.get(sketch.file, sketch.file))
        return Item(image and pictures.get(image, image), text, regions, sketch)

    def by_content(self) -> Item:
        """A key that is equal for items whose pictures are copies of each other."""
        image, text, regions, sketch = self
        sketch = sketch and sketch._replace(file=getattr(sketch.file, "identity", sketch.file))
        return Item(getattr(image, "identity", image), text, regions, sketch)

    def describe(self, root: Path) -> dict[str, str]:
        """Its parts as text, with files relative to ``root``."""
        parts = {
            "image": self.image and _relative(self.image, root),
            "regions": self.regions and f"{relpath(self.regions.file, root)}[{self.regions.row}]",
            "sketch": self.sketch and "traced from " * self.sketch.traced + _relative(self.sketch.file, root),
            "text": self.text,
        }
        return {name: text for name, text in parts.items() if isinstance(text, str)}


def _relative(picture: str, root: Path) -> str:
    return str(picture) if getattr(picture, "content", None) else relpath(picture, root)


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
    group: str = ""
    """Rows of one group, such as a product, are right answers for one another."""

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
    row: int = 0
    """Where the user finds it in their table."""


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
    among_targets: bool = False
    """Both the questions and the gallery are the model's targets, as in photo-to-photo."""

    @property
    def sides(self) -> tuple[Side, Side]:
        """As what the questions are embedded, and as what the gallery."""
        if self.among_targets:
            return "target", "target"
        return ("target", "query") if self.reverse else ("query", "target")


@dataclass(frozen=True)
class Split:
    """Everything that is evaluated on one split. Its tasks share their embeddings."""

    name: str
    tasks: Sequence[Task]
    protocol: dict[str, object] = field(default_factory=dict)
    summarise: Callable[[dict[str, float]], dict[str, float]] = field(default=dict, compare=False)
    """Turns the tasks' recalls into the benchmark's metrics."""
    groups: Mapping[int, str] = field(default_factory=dict, repr=False)
    """By a question's row. Intervals resample whole groups."""
    columns: Mapping[str, Mapping[int, str]] = field(default_factory=dict, repr=False)
    """The columns to report figures by: for each heading, each row's value."""

    @property
    def has_answers(self) -> bool:
        return any(question.answers for task in self.tasks for question in task.questions)

    @cached_property
    def distinct(self) -> dict[Side, list[Item]]:
        """The distinct queries and the distinct targets of all tasks, in order of first use."""
        items: dict[Side, dict[Item, None]] = {side: {} for side in SIDES}
        for task in self.tasks:
            asked, offered = task.sides
            items[asked].update(dict.fromkeys(question.query for question in task.questions))
            items[offered].update(dict.fromkeys(task.gallery))
        return {side: list(found) for side, found in items.items()}

    def items(self) -> Iterator[Item]:
        for side in self.distinct.values():
            yield from side

    def head(self, count: int) -> Split:
        """Each task's first questions, with only their answers as the gallery: a quick trial."""
        tasks = []
        for task in self.tasks:
            questions = task.questions[:count]
            answers = {answer for question in questions for answer in question.answers}
            gallery = [item for item in task.gallery if item in answers] or task.gallery[:count]
            tasks.append(replace(task, questions=questions, gallery=gallery, lost=0))
        return replace(self, tasks=tasks)
