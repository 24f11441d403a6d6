"""A picture is a reference to bytes, and its identity is their hash.

That one identity serves the cache, runs and indexes. So moving or copying data encodes nothing again, and
an edit is always seen.
"""

import io
import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from eigenlens.core import containers
from eigenlens.core.cache import FeatureCache
from eigenlens.core.errors import first_few, require
from eigenlens.core.files import bytes_digest, file_digest
from eigenlens.core.images import fault

Source = str | os.PathLike[str] | bytes | Image.Image
"""A picture as a caller may give it."""

SETTLED_SECONDS = 2
"""A file that changed more recently could change again without its status showing it."""
_UNSOUND = "0" * 32


class Picture(str):
    """An address: a file's path, a place in a container, or a name for the bytes in ``content``.

    It is that address as a string too, so a plain path can stand wherever a picture is expected.
    """

    identity: str
    content: bytes | None

    def __new__(cls, address: str, identity: str, content: bytes | None = None) -> Self:
        picture = super().__new__(cls, address)
        picture.identity, picture.content = identity, content
        return picture

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (str(self), self.identity, self.content)


def identity(picture: str) -> str:
    if isinstance(picture, Picture):
        return picture.identity
    return file_digest(picture) if (held := containers.content(picture)) is None else bytes_digest([held])


def exists(picture: str) -> bool:
    return Path(containers.file_of(picture)).is_file()


def in_memory(source: bytes | Image.Image) -> Picture:
    if isinstance(source, Image.Image):  # TIFF is lossless, quick, and holds every mode
        image = source.convert("RGBA") if source.has_transparency_data else source
        image.save(buffer := io.BytesIO(), "TIFF", exif=_orientation(source), compression="raw")
        source = buffer.getvalue()
    found = bytes_digest([source])
    return Picture(f"memory:{found}", found, source)


def _orientation(image: Image.Image) -> Image.Exif:
    exif, tag = Image.Exif(), 0x0112
    exif[tag] = image.getexif().get(tag, 1)
    return exif


def all_checked(sources: Sequence[Source | None]) -> list[Picture | None]:
    """A caller's pictures, or one error that says which cannot be read."""
    addresses = [None if source is None else address_of(source) for source in sources]
    pictures, faults = examine(dict.fromkeys(filter(None, addresses)))
    named = [f"{'the picture' if isinstance(at, Picture) else at}: {cause}" for at, cause in faults.items()]
    require(not faults, f"Cannot read:\n{first_few(named)}")
    return [pictures[address] if address else None for address in addresses]


def address_of(source: Source) -> str:
    if isinstance(source, Picture):
        return source
    if isinstance(source, bytes | Image.Image):
        return in_memory(source)
    require(
        isinstance(source, str | os.PathLike), f"A picture is a path, bytes or a PIL image, not {source!r}."
    )
    path = os.fspath(source)
    return path if "://" in path else str(Path(path).expanduser().absolute())


def examine(addresses: Iterable[str]) -> tuple[dict[str, Picture], dict[str, str]]:
    """The sound pictures by their addresses, and for the others the reason. Each file is read only once."""
    addresses = list(addresses)
    remembered = _remembered(addresses, "pictures", lambda address: _examine(address).identity)
    pictures = {address: Picture(address, found) for address, found in remembered.items()}
    faults = {}

    def now(address: str) -> None:
        try:
            pictures[address] = _examine(address)
        except ValueError as error:
            faults[address] = str(error)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(now, [address for address in addresses if address not in pictures]))
    return pictures, {address: faults[address] for address in addresses if address in faults}


def file_identity(path: str) -> str:
    """The hash of any file, such as an array of features."""
    return _remembered([path], "files", file_digest).get(path) or file_digest(path)


def _examine(address: str) -> Picture:
    """Raises ``ValueError`` with the reason."""
    content = getattr(address, "content", None)
    if content is None:
        require("://" not in address[:10], "a URL, but pictures must be files. Download them first")
        try:
            status = Path(containers.file_of(address)).stat()
            require(stat.S_ISREG(status.st_mode), "not a file")
            require(status.st_size, "empty")
            picture = Picture(address, identity(str(address)))
        except OSError as error:
            raise ValueError("missing" if isinstance(error, FileNotFoundError) else error.strerror) from error
    else:
        picture = Picture(address, identity(address), content)
    require(not (cause := fault(picture)), str(cause))
    return picture


def _status(path: str) -> str | None:
    """Changes whenever the file's bytes do, but not when its folder moves. None if it cannot be relied on."""
    try:
        found = os.stat(file := containers.file_of(path))  # noqa: PTH116
    except OSError, ValueError:
        return None
    if time.time() - max(found.st_ctime, found.st_mtime) < SETTLED_SECONDS or not found.st_ino:
        return None
    times = f"{found.st_mtime_ns}|{found.st_ctime_ns}"
    return f"{found.st_dev}|{found.st_ino}|{found.st_size}|{times}{path.removeprefix(file)}"


def _remembered(paths: list[str], kind: str, compute: Callable[[str], str]) -> dict[str, str]:
    """The hashes that ``compute`` gives, kept by file status. Files for which it fails are left out."""

    def attempt(path: str) -> bytes:
        try:
            return bytes.fromhex(compute(path))
        except OSError, ValueError:
            return bytes.fromhex(_UNSOUND)

    def encode(some: Sequence[str]) -> list[torch.Tensor]:
        with ThreadPoolExecutor(8) as pool:
            hashes = np.frombuffer(b"".join(pool.map(attempt, some)), np.uint8)
        return list(torch.tensor(hashes).view(-1, 1, 16))

    statuses = {path: status for path in paths if (status := _status(path))}
    if not statuses or (kind == "pictures" and len(paths) == 1):  # a lone query should not litter the cache
        return {}
    store = FeatureCache(f"identities-of-{kind}", scale=8, label=f"hashes of {kind}")
    store.fill(((status, path) for path, status in statuses.items()), encode, "Checking", kind)
    places = store.find(statuses.values())
    stored = [path for path, place in zip(statuses, places, strict=True) if place >= 0]
    text = store.read(places[places >= 0])[0].numpy().tobytes().hex() if stored else ""
    hashes = {path: text[32 * at : 32 * at + 32] for at, path in enumerate(stored)}
    return {path: found for path, found in hashes.items() if found != _UNSOUND}
