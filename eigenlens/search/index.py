"""``eigenlens index`` and ``eigenlens search``: pictures embedded once and queried often."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from eigenlens.backbones.int8 import require_int8
from eigenlens.core.errors import require
from eigenlens.core.files import File
from eigenlens.core.outputs import replacing, require_replaceable
from eigenlens.core.pictures import Source, exists, identity
from eigenlens.core.progress import note
from eigenlens.core.records import Item
from eigenlens.models import Replicas, Retriever
from eigenlens.models.inputs import Pictures, Texts
from eigenlens.models.saving import SETTINGS, WEIGHTS
from eigenlens.search.approximate import require_faiss
from eigenlens.search.catalogue import Where
from eigenlens.search.gallery import FILE, Changes, Gallery
from eigenlens.search.nearest import Nearest
from eigenlens.storage import load
from eigenlens.storage.checkpoints import LAST
from eigenlens.storage.loading import is_stored

Model = str | os.PathLike[str] | Retriever
_OWN_MODEL = "model"
_SCORES = 2**24  # held at once


class Hit(NamedTuple):
    path: str
    score: float


class Index:
    """Pictures to search with the model that embedded them. Get one from :meth:`build` or :meth:`open`.

    Attributes:
        model: That model.
        paths: The pictures.
        catalogue: The ``headings`` of their table, and the ``choices`` in its columns of few values.
        changes: What :meth:`build` did.

    Example:
        >>> index = Index.build("runs/mine", "photos", "photos.index")
        >>> index.search(text="a red shoe", top=3)
    """

    def __init__(self, model: Retriever, gallery: Gallery, changes: Changes | None = None) -> None:
        self.model, self.paths, self.changes = model, gallery.paths, changes or Changes()
        self.catalogue = gallery.catalogue
        self._gallery, self._noted = gallery, False
        self.nearest = Nearest(model, gallery)

    @cached_property
    def root(self) -> str:
        """The deepest folder that holds all the pictures."""
        return self._gallery.root

    @cached_property
    def places(self) -> dict[str, int]:
        """Each path's place in ``paths``."""
        return {path: at for at, path in enumerate(self.paths)}

    def columns(self, path: str) -> dict[str, str]:
        """What the table said of one of the pictures."""
        return self.catalogue.of(self.places[path]) if self.catalogue.headings else {}

    def records(self, hits: Iterable[Hit]) -> list[dict[str, Any]]:
        """Each hit's ``path`` and ``score``, and its ``columns`` if the index has any."""
        has_columns = bool(self.catalogue.headings)
        return [hit._asdict() | ({"columns": self.columns(hit.path)} if has_columns else {}) for hit in hits]

    @classmethod
    def open(cls, folder: File, run: Model | None = None, images: File | None = None, **options: Any) -> Self:
        """Open an index.

        Args:
            folder: Where it is.
            run: For an index of 0.1.0, which holds no model, where that is now.
            images: Where its pictures are now, if they have moved without it.
            **options: Those of ``eigenlens.load``.
        """
        gallery = Gallery.read(Path(folder))
        recorded = gallery.source or Path(folder, _OWN_MODEL)
        require(
            run or Path(recorded).exists(),
            f"{folder} was built by {recorded}, which is gone. Pass its new place with --run.",
        )
        model, source = _model(run or recorded, options)
        _require_builder(gallery, model, source, options, folder)
        return cls(model, gallery.moved_to(Path(images).expanduser().resolve()) if images else gallery)

    @classmethod
    def build(
        cls,
        run: Model,
        images: Any,
        out: File,
        skip_unreadable: bool = False,
        text: str | None = None,
        overwrite: bool = False,
        *,
        columns: Mapping[str, str] | None = None,
        folder: File | None = None,
        encoding: str | None = None,
        devices: int | None = None,
        approximate: bool = False,
        int8: bool = False,
        **options: Any,
    ) -> Self:
        """Start an index or add to one. Nothing is encoded twice, not even after a kill or by training.

        Args:
            run: What ``eigenlens.load`` takes, or a retriever. Its trained weights are saved in the index.
            images: A folder with its subfolders, a list of files, or a table, whose columns are kept.
            out: The index's folder.
            skip_unreadable: Leave out broken pictures.
            text: For a model trained on MMEB, the instruction that goes with each picture.
            overwrite: Start afresh, whatever index ``out`` holds.
            columns: A table's own heading for the pictures, as in ``{"image": "photo"}``.
            folder: What its paths start from; by default its own.
            encoding: That of its file. By default it is detected.
            devices: How many encode. By default every GPU.
            approximate: Searches will score only a shortlist, from compressed vectors. An index stays so.
            int8: Encode the pictures in 8-bit integers, which is faster on a CPU and nearly as accurate.
            **options: Those of ``eigenlens.load``.
        """
        from eigenlens.search import building, finding, resuming  # searching needs no table reader

        out = Path(out)
        require(not out.is_file(), f"{out} is a file. An index is a folder.")
        if finding.is_table(images):
            start = Path(folder).expanduser().resolve() if folder else None
            rows = finding.read_table(images, columns or {}, start, encoding, out / "pictures")
            found, skipped = finding.find_listed(rows, skip_unreadable)
        else:
            require(not (columns or folder or encoding), f"{images} is not a table, so it has no columns.")
            found, skipped = finding.find(images, skip_unreadable)
        old = Gallery.read(out) if (out / FILE).exists() and not overwrite else None
        model, source = _model(run, options)
        require("image" in model.towers("target"), "This model does not read pictures.")
        require(
            text is None or "text" in model.towers("target"), "This model reads no text beside a picture."
        )
        if old:
            _require_builder(old, model, source, options, out)
        else:
            require_replaceable([out / _OWN_MODEL / name for name in (SETTINGS, WEIGHTS)], overwrite)
        if approximate := approximate or bool(old and old.compressed):
            require_faiss()
        if int8:
            require_int8(model.device)
        models = Replicas(model, devices, options.get("device"))
        gallery, changes = building.embed(models, found, text, old, out, int8)
        if approximate:
            gallery = building.compressed(gallery, old)
        is_checked = old is not None
        del old  # some systems cannot replace a file that is still mapped
        model.save(out / _OWN_MODEL, overwrite or is_checked)
        gallery.write(out)
        resuming.tidy(out)
        return cls(model, gallery, changes._replace(skipped=skipped))

    def embed(
        self, image: Source | None = None, text: str | None = None, sketch: Source | None = None
    ) -> np.ndarray:
        """A query's unit vector, to search exported embeddings by inner product."""
        return self.model.encode_queries(text, image, sketch)[0]

    def search(
        self,
        image: Source | None = None,
        text: str | None = None,
        sketch: Source | None = None,
        top: int = 10,
        html: File | None = None,
        overwrite: bool = False,
        where: Where = None,
        exact: bool = False,
    ) -> list[Hit]:
        """The best pictures, ranked as in evaluation. The query's own picture is never among them.

        A picture is a path, bytes or a PIL image. With ``html``, the results are also written to that file as
        a page; ``overwrite`` lets it replace a file that is not an earlier such page.
        ``where`` filters by the columns, as in ``{"brand": "acme"}`` or ``["title~boot", "price<50"]``.
        With a filter, or with ``exact``, even an approximate index scores every picture.
        """
        found = self.search_many(image, text, sketch, top, where, exact)
        require(len(found) == 1, "`search` takes one query. Pass lists to `search_many`.")
        if html:
            from eigenlens.reports.pages import write_page

            (query,), results = (
                self.model.queries(text, image, sketch)[1],
                [(Item(at), x) for at, x in found[0]],
            )
            with replacing([Path(html)], overwrite):
                write_page(
                    "search.html",
                    Path(html),
                    title="Search",
                    query=query,
                    results=results,
                    root=self.root,
                )
        return found[0]

    def search_many(
        self,
        image: Pictures = None,
        text: Texts = None,
        sketch: Pictures = None,
        top: int = 10,
        where: Where = None,
        exact: bool = False,
    ) -> list[list[Hit]]:
        """:meth:`search` for lists of queries, as ``Retriever.encode_queries`` takes them."""
        require(top >= 1, f"top must be 1 or more, not {top}.")
        (side, queries), hits = self.model.queries(text, image, sketch), []
        allowed = self.catalogue.allowed(where, len(self.paths))
        size = max(1, _SCORES // len(self.paths))
        for start in range(0, len(queries), size):
            asked = self.model.embed(side, some := queries[start : start + size])
            hits += self.nearest(asked, side, top, [query.image for query in some], allowed, exact)
        self._note_if_stale([row for rows in hits for row, _ in rows][:top])
        return [[Hit(self.paths[row], score) for row, score in rows] for rows in hits]

    def _note_if_stale(self, rows: list[int]) -> None:
        """Once, since an index may well be searched on a machine that lacks the pictures."""
        for row in () if self._noted else rows:
            path, recorded = self.paths[row], self._gallery.identities[row].partition("|")[0]
            if not exists(path):
                advice = "is gone. If the pictures have moved, pass their new folder with --images"
            elif recorded != path and len(recorded) == 32 and identity(path) != recorded:
                advice = "has changed since it was indexed. Index its folder again"
            else:
                continue
            note(f"{path} {advice}.")
            self._noted = True
            return


def _model(run: Model, options: Mapping[str, Any]) -> tuple[Retriever, str]:
    """The model, and where it is stored, if it is."""
    if isinstance(run, Retriever):
        require(not options, f"{', '.join(options)} cannot be applied to a model that is loaded already.")
        return run, ""
    model, path = load(run, **options), Path(run).resolve()
    if not is_stored(run):
        return model, ""
    return model, str(path / LAST if path.is_dir() and not (path / SETTINGS).is_file() else path)


def _require_builder(
    gallery: Gallery, model: Retriever, source: str, options: Mapping[str, Any], folder: File
) -> None:
    differences = gallery.differences(model, source, options.get("changes") or {})
    require(
        not differences,
        f"{folder} was built by another model, which differs in: {', '.join(differences[:5])}.\n"
        "Name the run that built it, or index into a new folder or with --overwrite.",
    )
