"""Scenes as MMEB's four kinds of task. Each kind has a task that is never trained on."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from eigenlens.core.records import IMAGE_MARK, Item
from eigenlens.datamodules.mmeb_writer import write_dataset
from eigenlens.datamodules.scenes import world
from eigenlens.datamodules.scenes.world import COLOURS, PLACES, SHAPES, Scene

KINDS = {
    "classification": ("Shapes", "Colours"),
    "vqa": ("ColourQA", "PlaceQA", "ShapeQA"),
    "retrieval": ("Captions_t2i", "Captions_i2t", "Edits"),
    "grounding": ("CropByPlace", "CropByShape"),
}
HELD_OUT = [names[-1] for names in KINDS.values()]
CLOSE_UPS = [(colour, shape) for colour in COLOURS for shape in SHAPES]
_QUERIES = 160

Row = tuple[Item, list[Item]]


def write_tasks(root: Path, split: str, families: Sequence[list[Scene]], names: Mapping[Scene, str]) -> None:
    rng = random.Random(split)
    moves = [move for family in families for move in world.edits(family)[:: world.EDITS]]
    moves = moves if split == "train" else rng.sample(moves, min(_QUERIES, len(moves)))
    asker = _Asker(root, names, moves, rng)
    rows: dict[str, list[Row]] = {}
    for move in moves:
        for name, query, right, others in asker.ask(*move):
            rows.setdefault(name, []).append((query, [right, *(() if split == "train" else others)]))
    for kind, datasets in KINDS.items():
        for name in datasets:
            if split != "train" or name not in HELD_OUT:
                write_dataset(root / "mmeb", name, kind, split, rows[name])


class _Asker:
    def __init__(
        self, root: Path, names: Mapping[Scene, str], moves: list[tuple[Scene, Scene]], rng: random.Random
    ) -> None:
        self.rng = rng
        self.path: Callable[[Scene], str] = lambda scene: str(root / "images" / names[scene])
        self.captions = {scene: _words(world.caption(scene, rng)) for scene, _ in moves}
        self.pictures = {scene: _picture(self.path(scene)) for move in moves for scene in move}
        self.crops = {key: _picture(str(root / "close-ups" / f"{'-'.join(key)}.png")) for key in CLOSE_UPS}

    def ask(self, scene: Scene, edited: Scene) -> Iterator[tuple[str, Item, Item, Iterable[Item]]]:
        """For each task: its name, the query, the answer and the candidates, which may repeat the answer."""
        image, things = self.path(scene), sorted(scene)
        one, other, third = (self.rng.choice(things) for _ in range(3))
        shapes, colours = [thing.shape for thing in things], [thing.colour for thing in things]

        def about(text: str) -> Item:
            return _picture(image, text)

        yield "Shapes", about("Name a shape in the image."), _words(one.shape), _among(SHAPES, but=shapes)
        yield (
            "Colours",
            about("Name a colour in the image."),
            _words(one.colour),
            _among(COLOURS, but=colours),
        )
        yield "ColourQA", about(f"What colour is the {other.shape}?"), _words(other.colour), _among(COLOURS)
        yield "PlaceQA", about(f"Where is the {third.shape}?"), _words(third.place), _among(PLACES)
        yield "ShapeQA", about(f"What shape is at the {one.place}?"), _words(one.shape), _among(SHAPES)
        find = _words(f"Find an image of: {world.caption(scene, self.rng)}")
        yield "Captions_t2i", find, self.pictures[scene], self.pictures.values()
        yield (
            "Captions_i2t",
            about("Find a caption for the image."),
            self.captions[scene],
            self.captions.values(),
        )
        edit = about(f"Find an image with this change: {world.edit_text(scene, edited, self.rng)}")
        yield (
            "Edits",
            edit,
            self.pictures[edited],
            (item for key, item in self.pictures.items() if key != scene),
        )
        for name, thing, which in (
            ("Place", other, f"thing at the {other.place}"),
            ("Shape", third, third.shape),
        ):
            crop = self.crops[thing.colour, thing.shape]
            yield f"CropBy{name}", about(f"Select the {which}."), crop, self.crops.values()


def _words(text: str) -> Item:
    return Item(text=f"{text}\n")


def _among(words: Iterable[str], but: Sequence[str] = ()) -> list[Item]:
    return [_words(word) for word in words if word not in but]


def _picture(path: str, text: str = "Represent the given image.") -> Item:
    return Item(path, f"{IMAGE_MARK}\n{text}\n")
