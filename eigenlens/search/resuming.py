"""Embedding in stretches that are stored as they finish, so that a killed job loses only one."""

import shutil
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import torch

from eigenlens.backbones.int8 import Int8
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import InputError
from eigenlens.core.files import digest, read_tensors, write_tensors
from eigenlens.core.progress import progress
from eigenlens.core.records import Item
from eigenlens.models import Replicas, Retriever
from eigenlens.search.gallery import describe

STRETCH = 256
_FOLDER = ".unfinished"


def embed_resumably(
    models: Replicas, items: Mapping[str, Item], out: Path, int8: bool
) -> tuple[Embeddings, int]:
    """The embeddings of some targets by their identities, and how many were not stored yet."""
    model, arithmetic = models.model, Int8() if int8 else nullcontext()
    folder = out / _FOLDER / digest(describe(model), model.precision, model.device.type, int8)
    identities, parts = list[str](), []
    for path in sorted(folder.glob("*.pt")):
        with suppress(InputError):  # a damaged one is only done again
            stored = read_tensors(path, "index", mapped=False)
            identities += stored["identities"]
            parts.append(Embeddings(stored["vectors"], stored["extras"]))
    done = set(identities)
    missing = [identity for identity in items if identity not in done]
    stretches = [missing[start : start + STRETCH] for start in range(0, len(missing), STRETCH)]

    def embed(model: Retriever, some: list[str]) -> Embeddings:
        model.open_cache("target")
        with arithmetic:
            part = model.embed("target", [items[identity] for identity in some], 64, True, bar)
        if len(stretches) > 1:
            write_tensors(folder / f"{digest(some)}.pt", {"identities": some, **vars(part)})
        return part

    with progress(None, "Indexing", len(missing), "pictures") as bar:
        parts += models.map(embed, stretches)
    identities += missing
    places = {identity: at for at, identity in enumerate(identities)}
    return Embeddings.cat(parts)[torch.tensor([places[identity] for identity in items])], len(missing)


def tidy(out: Path) -> None:
    """Once the index is written."""
    shutil.rmtree(out / _FOLDER, ignore_errors=True)
