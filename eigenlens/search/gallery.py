"""An index on disk: the embedded pictures, and which model embedded them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import InputError, require
from eigenlens.core.files import read_tensors, require_format, write_tensors
from eigenlens.core.pictures import exists
from eigenlens.core.settings import flatten
from eigenlens.models import Retriever
from eigenlens.search.catalogue import Catalogue
from eigenlens.storage import format1, read_checkpoint

FORMAT = 2
FILE = "index.pt"
_NOT_EMBEDDING = (
    "name",
    "pretrained",
    "trust_remote_code",
    "shortlist",
    "negatives",
    "dropout",
    "gradient_checkpointing",
)


def describe(model: Retriever) -> dict[str, Any]:
    """Everything that decides an embedding, but not where the files are."""
    saved = model.saved()
    settings = {key: x for key, x in flatten(saved.settings) if key.rpartition(".")[2] not in _NOT_EMBEDDING}
    return settings | {"frozen weights": saved.frozen_digest, "trained weights": saved.state_digest()}


class Changes(NamedTuple):
    """What one call did to an index, in pictures."""

    encoded: int = 0
    """New to the index, or changed. Copies count once."""
    dropped: int = 0
    """Gone from the indexed folder or table, or now somewhere else."""
    skipped: int = 0
    """Unreadable."""


@dataclass(frozen=True)
class Gallery:
    """The content of an index.

    Attributes:
        source: Empty, since the model is saved in the index's own folder. In format 1, where it is.
        model: What :func:`describe` said of it. In format 1, a hash.
        paths: The pictures.
        identities: For each, the hash of its bytes, a bar, and the text that went with it. In format 1, its
            path and status took the hash's place.
        embeddings: One row for each.
        catalogue: Their table's columns.
        compressed: For an approximate index, the vectors' codes.
    """

    source: str
    model: dict[str, Any] | str
    paths: list[str]
    identities: list[str]
    embeddings: Embeddings
    catalogue: Catalogue
    compressed: dict[str, Tensor] | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        require(
            (folder / FILE).is_file(), f"There is no index in {folder}. Build one with `eigenlens index`."
        )
        content = read_tensors(folder / FILE, "index")
        require_format(content, FORMAT, folder / FILE, "index")
        try:
            embeddings = Embeddings(content["vectors"], content["extras"])
            gallery = cls(
                content["checkpoint"],
                content["model"],
                content["paths"],
                content["identities"],
                embeddings,
                Catalogue.unpacked(content.get("catalogue")),
                content.get("compressed"),
            )
            whole = len(gallery.paths) == len(gallery.identities) == len(embeddings) > 0
            whole &= not gallery.compressed or len(gallery.compressed["codes"]) == len(embeddings)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{folder / FILE} is damaged: it is not laid out as an index ({error!r})."
            ) from error
        require(whole, f"{folder / FILE} is damaged: its lists differ in length.")
        return gallery._followed(Path(content.get("home") or folder.resolve()), folder.resolve())

    def _followed(self, then: Path, now: Path) -> Self:
        """Where the index has moved, the pictures that went with it are found in the same relative place."""
        if then == now:
            return self
        places = {}
        for parent, path in {os.path.dirname(path): path for path in self.paths}.items():  # noqa: PTH120
            beside = os.path.normpath(now / os.path.relpath(parent, then))
            places[parent] = (
                beside
                if exists(str(Path(beside, Path(path).name)))
                or (Path(beside).is_dir() and not Path(parent).is_dir())
                else parent
            )
        paths = [os.path.join(places[parent], name) for parent, name in map(os.path.split, self.paths)]  # noqa: PTH118
        return replace(self, paths=paths)

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, "checkpoint": self.source, "model": self.model, "paths": self.paths}
        vectors = {"vectors": self.embeddings.vectors, "extras": self.embeddings.extras}
        content |= {"identities": self.identities, "home": str(folder.resolve())}
        content |= {"catalogue": self.catalogue.packed(), "compressed": self.compressed}
        write_tensors(folder / FILE, content | vectors)

    @property
    def root(self) -> str:
        """The deepest folder that holds all the pictures."""
        return os.path.commonpath({os.path.dirname(path) for path in self.paths})  # noqa: PTH120

    def moved_to(self, folder: Path) -> Self:
        """The same pictures, after :attr:`root` or a folder above it has become ``folder``."""
        root = Path(self.root)
        for old in (root, *root.parents):
            if exists(str(folder / Path(self.paths[0]).relative_to(old))):
                return replace(self, paths=[str(folder / Path(path).relative_to(old)) for path in self.paths])
        raise InputError(
            f"{folder} does not hold {Path(self.paths[0]).relative_to(root)}, which was in {root}."
        )

    def differences(self, model: Retriever, source: str, changes: Mapping[str, Any]) -> list[str]:
        """In what ``model`` differs from the one that built it. Settings added since do not count."""
        if isinstance(self.model, str):
            stored = read_checkpoint(Path(source)) if source.endswith(".ckpt") else None
            same = (
                stored
                and format1.model_identity(stored.config, stored.model.state, changes, model) == self.model
            )
            return [] if same else ["weights or settings"]
        now = describe(model)
        return [key for key, value in self.model.items() if now.get(key) != value]
