"""The datasets of a benchmark in MMEB's layout, and the averages over them."""

from collections.abc import Mapping
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from eigenlens.core.files import read_json
from eigenlens.datamodules.benchmarks.layouts import official_format


class Entry(NamedTuple):
    kind: str
    held_out: bool


_OFFICIAL = {
    "classification": (
        "ImageNet-1K N24News HatefulMemes VOC2007 SUN397",
        "Place365 ImageNet-A ImageNet-R ObjectNet Country211",
    ),
    "vqa": ("OK-VQA A-OKVQA DocVQA InfographicsVQA ChartQA Visual7W", "ScienceQA VizWiz GQA TextVQA"),
    "retrieval": (
        "VisDial CIRR VisualNews_t2i VisualNews_i2t MSCOCO_t2i MSCOCO_i2t NIGHTS WebQA",
        "FashionIQ Wiki-SS-NQ OVEN EDIS",
    ),
    "grounding": ("MSCOCO", "RefCOCO RefCOCO-Matching Visual7W-Pointing"),
}
OFFICIAL = {
    name: Entry(kind, bool(held_out))
    for kind, lists in _OFFICIAL.items()
    for held_out, names in enumerate(lists)
    for name in names.split()
}


def training_name(name: str) -> str:
    return "ImageNet_1K" if name == "ImageNet-1K" else name


def read_catalog(root: Path) -> dict[str, Entry]:
    """MMEB's 36 datasets, unless the folder lists others in ``datasets.json``."""
    if not (path := root / "datasets.json").exists():
        return OFFICIAL
    with official_format(path):
        return {name: Entry(entry["kind"], entry["held_out"]) for name, entry in read_json(path).items()}


def averages(scores: Mapping[str, float], catalog: Mapping[str, Entry]) -> dict[str, float]:
    """Precision@1 overall, in and out of distribution, per kind and per dataset. Datasets count equally."""
    groups: dict[str, list[float]] = {"": [], "in_distribution_": [], "out_of_distribution_": []}
    for name, score in scores.items():
        kind, held_out = catalog[name]
        for group in ("", "out_of_distribution_" if held_out else "in_distribution_", f"{kind}_"):
            groups.setdefault(group, []).append(score)
    groups |= {f"{name}_": [score] for name, score in scores.items()}
    return {f"{group}precision@1": mean(values) for group, values in groups.items() if values}
