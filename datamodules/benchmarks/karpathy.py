"""COCO, Flickr30K and Flickr8k in Karpathy's splits."""

from functools import cached_property

from eigenlens.core.errors import require
from eigenlens.core.files import read_json
from eigenlens.core.records import Item, Sample
from eigenlens.datamodules.benchmarks.folds import FoldedPairData
from eigenlens.datamodules.benchmarks.layouts import locate, official_format

_IMAGE_FOLDERS = ("", "images", "flickr30k-images", "flickr30k_images", "Flicker8k_Dataset")


class Karpathy(FoldedPairData):
    """A ``dataset_*.json`` file beside the images. ``restval`` is training data, and every caption counts."""

    source = (
        "It needs the images and one dataset_*.json from "
        "https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip"
    )

    @cached_property
    def _pairs(self) -> dict[str, list[Sample]]:
        files = sorted([*self.root.glob("dataset*.json"), *self.root.glob("annotations/dataset*.json")])
        require(files, self.missing("There is no dataset_*.json"))
        require(
            len(files) == 1, f"{self.root} has both {files[0].name} and {files[-1].name}. Keep one there."
        )
        folders = [self.root / name for name in _IMAGE_FOLDERS if (self.root / name).is_dir()]
        splits: dict[str, list[Sample]] = {}
        with official_format(files[0]):
            for entry in read_json(files[0])["images"]:
                image = Item(
                    locate([folder / entry.get("filepath", "") / entry["filename"] for folder in folders])
                )
                pairs = splits.setdefault("train" if entry["split"] == "restval" else entry["split"], [])
                for sentence in entry["sentences"]:
                    pairs.append(Sample(Item(text=sentence["raw"].strip()), image, len(pairs) + 1))
        return splits

    def read_pairs(self, split: str) -> list[Sample]:
        return self._pairs.get(split, [])
