"""The public datasets for retrieval by sketch and text."""

from functools import cached_property
from pathlib import Path

from eigenlens.core.errors import first_few, require
from eigenlens.core.files import read_json, read_lines, read_text
from eigenlens.core.imaging import find_images
from eigenlens.core.records import Item, Sample, Sketch
from eigenlens.datamodules.benchmarks.flickr8k import Flickr8k
from eigenlens.datamodules.benchmarks.karpathy import Karpathy
from eigenlens.datamodules.benchmarks.layouts import official_format
from eigenlens.datamodules.sketches import SketchData


class Flickr8kSketches(SketchData):
    """Flickr8k's photos and captions. All its sketches are synthetic."""

    source = Flickr8k.source

    @cached_property
    def _pairs(self) -> Flickr8k:
        return Flickr8k(str(self.root))

    def read_rows(self, split: str) -> list[Sample]:
        return self._pairs.read_pairs(split)


class COCOSketches(SketchData):
    """COCO in Karpathy's splits, labelled by ``instances_*2014.json``.

    The test split uses TASK-former's hand-drawn sketches if there is a ``sketch_jpg`` folder.
    """

    source = Karpathy.source + ", annotations/instances_*2014.json, and TASK-former's sketch_jpg/."

    @cached_property
    def _pairs(self) -> Karpathy:
        return Karpathy(root=str(self.root))

    def _labels(self) -> dict[str, set[str]]:
        """The categories in each image, by its file name."""
        labels: dict[str, set[str]] = {}
        for path in (*self.root.glob("instances_*2014.json"), *self.root.glob("*/instances_*2014.json")):
            with official_format(path):
                content = read_json(path)
                categories = {entry["id"]: entry["name"] for entry in content["categories"]}
                files = {entry["id"]: entry["file_name"] for entry in content["images"]}
                for entry in content["annotations"]:
                    labels.setdefault(files[entry["image_id"]], set()).add(categories[entry["category_id"]])
        return labels

    def read_rows(self, split: str) -> list[Sample]:
        rows, drawings = self._pairs.read_pairs(split), self.root / "sketch_jpg"
        named = [(row, Path(str(row.target.image)).name) for row in rows]
        if split == "train":
            labels = self._labels()
            return [row._replace(labels=tuple(labels.get(name, ()))) for row, name in named]
        if split == "test" and drawings.is_dir():
            return [
                row._replace(query=row.query._replace(sketch=Sketch(str(drawings / name))))
                for row, name in named
            ]
        return rows


class FSCOCO(SketchData):
    """FS-COCO's human scene sketches (Chowdhury et al., ECCV 2022). ``val_normal.txt`` is the test split."""

    source = "FS-COCO needs images/, raster_sketches/, text/ and val_normal.txt."

    @cached_property
    def _rows(self) -> dict[str, list[Sample]]:
        listing = self.root / "val_normal.txt"
        require(listing.exists(), self.missing("There is no val_normal.txt"))
        held_out, photos = set(read_lines(listing)), list(map(Path, find_images(self.root / "images")))
        absent = sorted(held_out - {photo.stem for photo in photos})
        require(not absent, f"{listing} lists {len(absent):,} ids that have no image:\n{first_few(absent)}")
        splits: dict[str, list[Sample]] = {"train": [], "test": []}
        for photo in photos:
            name = photo.relative_to(self.root / "images")
            text = read_text(self.root / "text" / name.with_suffix(".txt")).strip()
            query = Item(text=text, sketch=Sketch(str(self.root / "raster_sketches" / name)))
            rows = splits["test" if photo.stem in held_out else "train"]
            rows.append(Sample(query, Item(str(photo)), len(rows) + 1))
        return splits

    def read_rows(self, split: str) -> list[Sample]:
        return self._rows.get(split, [])
