"""Embedding some pictures into a gallery, without encoding again what is known."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from eigenlens.core import pictures
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import Item
from eigenlens.models import Replicas
from eigenlens.search.approximate import compress
from eigenlens.search.catalogue import TABLE, Catalogue
from eigenlens.search.finding import Found
from eigenlens.search.gallery import Changes, Gallery, describe
from eigenlens.search.resuming import embed_resumably
from eigenlens.storage import format1


def embed(
    models: Replicas, found: Found, text: str | None, old: Gallery | None, out: Path, int8: bool
) -> tuple[Gallery, Changes]:
    """The gallery of ``found``, with whatever ``old`` has from elsewhere."""
    model = models.model
    identities = {path: f"{picture.identity}|{text}" for path, picture in found.pictures.items()}
    known = {identity: row for row, identity in enumerate(_identities(old, identities, text))}
    kept = _from_elsewhere(old, found, set(identities.values())) if old else {}
    new = {identity: found.pictures[path] for path, identity in identities.items() if identity not in known}
    parts, count = ([old.embeddings], len(old.paths)) if old else ([], 0)
    encoded = 0
    if new:
        items = {key: model.gallery_item(x) if text is None else Item(x, text) for key, x in new.items()}
        fresh, encoded = embed_resumably(models, items, out, int8)
        parts.append(fresh)
        known |= {identity: count + at for at, identity in enumerate(new)}
    rows = [*kept.values(), *(known[identity] for identity in identities.values())]
    paths = [*kept, *identities]
    listed = [*(old.identities[row] for row in kept.values() if old), *identities.values()]
    dropped = len(set(old.paths) - set(paths)) if old else 0
    catalogue = (old.catalogue if old else Catalogue()).updated(old.paths if old else [], found.rows, paths)
    embeddings = Embeddings.cat(parts)[torch.tensor(rows)]
    return Gallery("", describe(model), paths, listed, embeddings, catalogue), Changes(encoded, dropped)


def compressed(gallery: Gallery, old: Gallery | None) -> Gallery:
    """With the codes of an approximate index. If nothing changed, they are copies of the old ones."""
    if old and old.compressed and old.identities == gallery.identities:
        return replace(gallery, compressed={name: x.clone() for name, x in old.compressed.items()})
    return replace(gallery, compressed=compress(gallery.embeddings.vectors))


def _identities(old: Gallery | None, now: Mapping[str, str], text: str | None) -> list[str]:
    if old is None or not isinstance(old.model, str):
        return old.identities if old else []
    return [
        now[path] if path in now and format1.unchanged_since_indexed(path, recorded, text) else recorded
        for path, recorded in zip(old.paths, old.identities, strict=True)
    ]


def _from_elsewhere(old: Gallery, found: Found, identities: set[str]) -> dict[str, int]:
    """The rows that this call says nothing about. They stay even if their disk is not mounted now."""
    listed = set() if found.rows is None else old.catalogue.listed_by(found.rows[TABLE].iloc[0])
    return {
        path: row
        for row, (path, identity) in enumerate(zip(old.paths, old.identities, strict=True))
        if path not in found.pictures
        and row not in listed
        and not (found.folder and Path(path).is_relative_to(found.folder))
        and (identity not in identities or pictures.exists(path))
    }
