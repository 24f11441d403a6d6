"""WebDataset tars as rows. Their pictures stay where they are."""

import json
import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from eigenlens.core import containers
from eigenlens.core.errors import InputError, require
from eigenlens.core.imaging import image_suffixes

_ROLES = ("reference", "target", "sketch")
"""A picture is the ``image``, unless it is named like ``KEY.sketch.png``."""


def read_tar(path: Path) -> Iterator[dict[str, Any]]:
    """Each sample's pictures by role, its ``text``, and what its JSON holds besides."""
    suffixes = image_suffixes()
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            members = (x for x in tar if x.isfile() and not x.name.rpartition("/")[2].startswith("."))
            for key, own in groupby(members, lambda member: _split(member.name)[0]):
                sample, further = dict[str, Any](), dict[str, Any]()
                for member in own:
                    role, _, suffix = _split(member.name)[1].lower().rpartition(".")
                    if f".{suffix}" in suffixes and role in ("", *_ROLES):
                        place = member.name, member.offset_data, member.size
                        sample[role or "image"] = containers.address(path, *place)
                    elif not role and suffix in ("txt", "json"):
                        content = _parsed(tar, member, path)
                        further |= content if isinstance(content, dict) else {}
                        sample |= {"text": content} if suffix == "txt" else {}
                require(
                    sample.keys() & {"image", "target"},
                    f"{path}: `{key}` has no picture. A sample's files must follow one another in the tar.",
                )
                yield {"text": further.get("caption", "")} | further | sample
            file.seek(tar.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile just stops at a bad header
                raise tarfile.ReadError("it lacks its end")
    except tarfile.TarError as error:
        raise InputError(f"{path} is truncated, or is not a plain tar: {error}. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _split(name: str) -> tuple[str, str]:
    """A sample's key, and what follows the first dot of the file's name."""
    folder, slash, base = name.rpartition("/")
    stem, _, rest = base.partition(".")
    return folder + slash + stem, rest


def _parsed(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> Any:
    file = tar.extractfile(member)
    assert file is not None
    try:
        text = file.read().decode("utf-8-sig")
        return text if member.name.lower().endswith("txt") else json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: {member.name} is not valid ({error}).") from error
