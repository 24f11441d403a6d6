"""``eigenlens index`` and ``eigenlens search``: a folder of pictures, embedded once and queried often."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import first_few, require
from eigenlens.core.files import file_identity, read_tensors, write_tensors
from eigenlens.core.images import fault, find_images, unreadable_images
from eigenlens.core.progress import progress
from eigenlens.core.records import Item, Sketch
from eigenlens.reports.pages import write_page
from eigenlens.workflows.trained import Trained

FORMAT = 1
FILE = "index.pt"
_BATCH = 64

File = str | Path


class Hit(NamedTuple):
    path: str
    score: float


def read_index(folder: Path) -> dict[str, Any]:
    require((folder / FILE).is_file(), f"There is no index in {folder}. Build one with `eigenlens index`.")
    content = read_tensors(folder / FILE, "index")
    require(isinstance(content, dict) and "paths" in content, f"{folder / FILE} is not an eigenlens index.")
    require(content["format"] <= FORMAT, f"{folder} has a newer format. Upgrade eigenlens to open it.")
    return content


class Index:
    """Pictures to search with the model that embedded them. Get one from :meth:`build` or :meth:`open`."""

    def __init__(self, trained: Trained, content: dict[str, Any], encoded: int = 0) -> None:
        self.model, self.root = trained.model, content["root"]
        self.paths: list[str] = content["paths"]
        self.encoded = encoded
        """How many pictures were new or changed when it was built."""
        self._gallery = _embeddings(content).map(lambda tensor: tensor.to(self.model.device))

    @classmethod
    def open(cls, folder: File, run: File | None = None, flags: Sequence[str] = ()) -> Self:
        """``run`` says where the model is, if it has moved. ``flags`` are those of :class:`Trained`."""
        content = read_index(Path(folder))
        require(
            run or Path(content["checkpoint"]).exists(),
            f"{folder} was built by {content['checkpoint']}, which is gone. Pass its new place with --run.",
        )
        trained = Trained(run or content["checkpoint"], flags)
        _require_builder(trained, content, folder)
        return cls(trained, content)

    @classmethod
    def build(
        cls,
        run: File,
        images: File,
        out: File,
        skip_unreadable: bool = False,
        text: str | None = None,
        flags: Sequence[str] = (),
    ) -> Self:
        """Index every picture under ``images``. What ``out`` already has is not encoded again.

        ``text`` accompanies each picture, for a model trained on MMEB: its targets' instruction.
        """
        root, out = Path(images).resolve(), Path(out)
        paths = find_images(root)
        require(paths, f"There are no pictures in {images}.")
        old = read_index(out) if (out / FILE).exists() else None
        rows = {identity: row for row, identity in enumerate(old["identities"])} if old else {}
        identities = {path: f"{file_identity(path)}|{text}" if Path(path).exists() else "" for path in paths}
        faults = unreadable_images([path for path in paths if identities[path] not in rows])
        require(
            not faults or (skip_unreadable and len(faults) < len(paths)),
            f"{len(faults):,} of {len(paths):,} pictures cannot be read:\n"
            f"{first_few([f'{path}: {cause}' for path, cause in faults.items()])}\n"
            "Restore or remove them, or pass --skip_unreadable.",
        )
        trained = Trained(run, flags)
        model, parts = trained.model, []
        require(
            "image" in [reader.part for reader in model.readers("target").values()],
            f"{run} does not read pictures.",
        )
        require(text is None or "text" in model.readers("target"), f"{run} reads no text beside a picture.")
        kept = [path for path in paths if identities[path] in rows]
        new = [path for path in paths if identities[path] not in rows and path not in faults]
        if old:
            _require_builder(trained, old, out)
            parts.append(
                _embeddings(old)[torch.tensor([rows[identities[path]] for path in kept], dtype=torch.long)]
            )
        for start in progress(range(0, len(new), _BATCH), "Indexing", unit="batch"):
            items = [
                model.gallery_item(path) if text is None else Item(path, text)
                for path in new[start : start + _BATCH]
            ]
            parts.append(model.embed_items("target", items).map(torch.Tensor.cpu))
        gallery = Embeddings.cat(parts)
        content = {
            "format": FORMAT,
            "checkpoint": str(trained.checkpoint),
            "model": trained.identity,
            "root": str(root),
            "paths": kept + new,
            "identities": [identities[path] for path in kept + new],
            "vectors": gallery.vectors,
            "extras": gallery.extras,
        }
        write_tensors(out / FILE, content)
        return cls(trained, content, len(new))

    def query(self, image: File | None = None, text: str | None = None, sketch: File | None = None) -> Item:
        """The parts as one item, checked against what the model reads."""
        given = {
            part
            for part, value in (("image", image), ("text", text), ("sketch", sketch))
            if value is not None
        }
        readers = self.model.readers("query")
        needed = {"image"} if "image" in readers and readers["image"].blank is None else set()
        require(
            given and needed <= given <= set(readers),
            f"A query to this model has {(' and ' if needed else ' or ').join(readers)}, "
            f"but this one has {' and '.join(sorted(given)) or 'nothing'}.",
        )
        item = Item(_absolute(image), text or "", sketch=Sketch(str(_absolute(sketch))) if sketch else None)
        for path in item.files():
            require(not (cause := fault(path)), f"Cannot read {path}: {cause}.")
        return item

    def embed(
        self, image: File | None = None, text: str | None = None, sketch: File | None = None
    ) -> np.ndarray:
        """A query's unit vector, to search exported embeddings by inner product."""
        return self.model.embed_items("query", [self.query(image, text, sketch)]).vectors[0].cpu().numpy()

    @torch.no_grad()
    def search(
        self,
        image: File | None = None,
        text: str | None = None,
        sketch: File | None = None,
        top: int = 10,
        html: File | None = None,
    ) -> list[Hit]:
        """The best pictures, ranked as in evaluation. The query's own picture is never among them.

        With ``html``, they are also written to that file as a page.
        """
        require(top >= 1, f"top must be 1 or more, not {top}.")
        query = self.query(image, text, sketch)
        scores = self.model.rank_scores(self.model.embed_items("query", [query]), self._gallery)[0]
        require(scores.isfinite().all(), "The model's scores are not finite.")
        values, rows = scores.topk(min(top + 1, len(scores)))
        hits = [
            Hit(self.paths[row], score) for row, score in zip(rows.tolist(), values.tolist(), strict=True)
        ]
        hits = [hit for hit in hits if _absolute(hit.path) != query.image][:top]
        if html:
            results = [(Item(hit.path), hit.score) for hit in hits]
            write_page(
                "search.html", Path(html), title="Search", query=query, results=results, root=self.root
            )
        return hits


def _absolute(file: File | None) -> str | None:
    return None if file is None else str(Path(file).expanduser().resolve())


def _embeddings(content: dict[str, Any]) -> Embeddings:
    return Embeddings(content["vectors"], content["extras"])


def _require_builder(trained: Trained, content: dict[str, Any], folder: File) -> None:
    require(
        content["model"] == trained.identity,
        f"{folder} was built by another model than the one now in {trained.checkpoint}. "
        "Index into a new folder, or name the run that built it.",
    )
