"""Reading files, writing them atomically, and hashing."""

import json
import os
import pickle
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import safetensors.torch
import torch
import xxhash

from eigenlens.core.errors import InputError, require

File = str | Path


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


def printable(text: str) -> str:
    """A file's name need not be valid Unicode. What is not gets escaped, as JSON would."""
    return text.encode(errors="backslashreplace").decode()


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(printable(text).encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_tensors(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch hides a failed write behind its own clean-up error
            raise error.__context__ or error from None


def write_weights(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    """As safetensors. That library's own ``save_file`` makes a file that only its owner can read."""
    apart = {name: weight.detach().cpu().contiguous().clone() for name, weight in weights.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(apart, {"format": "pt"}))


def read_tensors(path: Path, kind: str, mapped: bool = True) -> Any:
    """Without running any code that the file may hold. ``kind`` is for the error."""
    try:
        return torch.load(path, map_location="cpu", mmap=mapped, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not an eigenlens {kind} of plain data.") from error


def require_format(content: Any, newest: int, path: Path, kind: str) -> int:
    """The version that a stored dictionary is stamped with."""
    found = content.get("format") if isinstance(content, dict) else None
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is not an eigenlens {kind}.")
    require(found <= newest, f"{path} has the newer format {found}. Upgrade eigenlens to open it.")
    return found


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


def digest(*parts: object) -> str:
    """A hash of plain values that is the same in every process."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def bytes_digest(pieces: Iterable[Any]) -> str:
    """A hash of some bytes or buffers, one after another."""
    hasher = xxhash.xxh3_128()
    for piece in pieces:
        hasher.update(piece)
    return hasher.hexdigest()


def file_digest(path: File) -> str:
    with Path(path).open("rb") as file:
        return bytes_digest(iter(lambda: file.read(2**20), b""))


def tensor_digest(tensors: Iterable[torch.Tensor]) -> str:
    return bytes_digest(
        tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data for tensor in tensors
    )
