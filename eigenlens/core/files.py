"""Atomic writes, file identities and digests."""

import json
import os
import pickle
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch
import xxhash

from eigenlens.core.errors import InputError, require


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Write ``path`` whole or not at all: a crash or a full disk leaves the earlier file in place."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Any earlier version is intact.") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_tensors(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch hides a failed write behind its own clean-up error
            raise error.__context__ or error from None


def read_tensors(path: Path, kind: str) -> Any:
    """Memory-mapped, and without running any code that the file may hold. ``kind`` is for the error."""
    try:
        return torch.load(path, map_location="cpu", mmap=True, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, OSError) as error:
        raise InputError(f"{path} is damaged, or is not an eigenlens {kind} of plain data.") from error


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error


def read_lines(path: Path) -> list[str]:
    """The lines of a list that are not blank, stripped. An empty list would silently change a split."""
    lines = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    require(lines, f"{path} is empty. Restore it, or remove it.")
    return lines


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error


def file_identity(path: str) -> str:
    """Changes whenever the file's bytes do. The change time covers copies that keep the old date."""
    file = Path(path)
    status = file.stat()
    return f"{file}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}"


def digest(*parts: object) -> str:
    """A hash of plain values that is the same in every process."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def tensor_digest(tensors: Iterable[torch.Tensor]) -> str:
    hasher = xxhash.xxh3_128()
    for tensor in tensors:
        hasher.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
