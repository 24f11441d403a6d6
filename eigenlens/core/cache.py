"""The feature cache: outputs of frozen networks on disk, memory-mapped and shared between processes."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
import xxhash
from filelock import FileLock, Timeout
from torch import Tensor

from eigenlens.core.errors import InputError
from eigenlens.core.files import atomic_write, bytes_digest
from eigenlens.core.leases import lease
from eigenlens.core.places import LABEL, cache_folder
from eigenlens.core.progress import progress

FORMAT = 2
BATCH = 32
SHARD = 16 * BATCH

Encode = Callable[[Sequence[Any]], Sequence[Tensor]]
"""Turns some inputs into one (length, width) tensor each."""


def entry(fingerprint: str) -> Path:
    """A folder that ``eigenlens cache`` lists and prunes."""
    return cache_folder() / f"features-{FORMAT}" / fingerprint


class _Shard(NamedTuple):
    keys: np.ndarray
    offsets: np.ndarray
    """Where each feature's tokens start, and where the last one's end."""
    values: np.ndarray
    """(tokens, bytes)"""
    dtype: torch.dtype


class FeatureCache:
    """Maps the identities of inputs to (length, width) features, for one network in one precision.

    A folder holds immutable Arrow files. Processes that need the same inputs cut them into the same shards
    and take one lock per shard, so they share the work, and a killed one loses one shard.

    Args:
        fingerprint: Everything besides the input that decides a feature's value.
        scale: Batches and shards are this many times the usual size, for features that are cheap.
        label: What ``eigenlens cache`` calls it.
    """

    def __init__(self, fingerprint: str, scale: int = 1, label: str = "") -> None:
        self.__setstate__((entry(fingerprint), scale, label))

    def __getstate__(self) -> tuple[Path, int, str]:
        """A worker process maps the shards again instead of receiving a copy of them."""
        return self.folder, self.scale, self.label

    def __setstate__(self, state: tuple[Path, int, str]) -> None:
        self.folder, self.scale, self.label = state
        lease(self.folder.parent.parent, self.folder)
        self._opened: set[Path] = set()
        self._shards: list[_Shard] = []
        self._keys, self._places = np.empty(0, "S16"), np.empty((0, 2), np.int32)
        self._open_new_shards()

    def find(self, identities: Iterable[str]) -> np.ndarray:
        """The place of each for :meth:`read`, or -1. A :meth:`fill` moves the places."""
        wanted = np.array([_key(identity) for identity in identities], "S16")
        if not len(self._keys):
            return np.full(len(wanted), -1)
        places = self._keys.searchsorted(wanted).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == wanted, places, -1)

    def read(self, places: np.ndarray) -> tuple[Tensor, Tensor]:
        """The features (N, longest, width), padded with zeros, and their lengths (N,)."""
        rows = []
        for number, row in self._places[places].tolist():
            _, offsets, values, dtype = self._shards[number]
            rows.append(values[offsets[row] : offsets[row + 1]])
        lengths = [len(row) for row in rows]
        raw = np.zeros((len(rows), max(lengths), rows[0].shape[1]), np.uint8)
        for index, row in enumerate(rows):
            raw[index, : len(row)] = row
        return torch.from_numpy(raw).view(dtype), torch.tensor(lengths)

    def fill(self, inputs: Iterable[tuple[str, Any]], encode: Encode, label: str, unit: str = "it") -> None:
        """Encode whichever inputs are not stored yet.

        Args:
            inputs: Each input, after a text that changes whenever its content does.
            encode: Computes the features.
            label: What the progress bar calls the work.
            unit: What it calls the inputs.
        """
        self._open_new_shards()
        missing: dict[bytes, Any] = {}
        rest = iter(inputs)
        while block := list(islice(rest, 2**16)):
            absent = np.flatnonzero(self.find(identity for identity, _ in block) < 0)
            missing.update((_key(block[at][0]), block[at][1]) for at in absent)
        if not missing:
            return
        keys, size = list(missing), SHARD * self.scale
        shards = [keys[start : start + size] for start in range(0, len(keys), size)]
        with progress(None, label, len(keys), unit) as bar:
            for timeout in (0, -1):  # first take what nobody is working on, then wait for the rest
                shards = [shard for shard in shards if not self._store(shard, missing, encode, bar, timeout)]
        self._open_new_shards()

    def _store(
        self, keys: list[bytes], inputs: dict[bytes, Any], encode: Encode, bar: Any, wait: int
    ) -> bool:
        """False if another process is at it."""
        path = self.folder / f"{bytes_digest(keys)}.arrow"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self.label and not (self.folder / LABEL).exists():
                (self.folder / LABEL).write_text(self.label)
            lock = FileLock(path.with_suffix(".lock"), timeout=wait).acquire()
        except Timeout:
            return False
        except OSError as error:
            raise InputError(
                f"Cannot write to the cache {cache_folder()}: {error.strerror}. Set EIGENLENS_CACHE."
            ) from error
        with lock:
            if path.exists():
                bar.update(len(keys))
            else:
                _write_shard(path, keys, self._encode([inputs[key] for key in keys], encode, bar))
        return True

    def _encode(self, inputs: list[Any], encode: Encode, bar: Any) -> list[Tensor]:
        features: list[Tensor] = []
        for start in range(0, len(inputs), BATCH * self.scale):
            features += encode(inputs[start : start + BATCH * self.scale])
            if start == 0:
                self._check_room((bar.total - bar.n) * sum(x.nbytes for x in features) / len(features))
            bar.update(len(features) - start)
        return features

    def _check_room(self, needed: float) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise InputError(
                f"The feature cache needs about {needed / 1e9:.1f} GB, but {cache_folder()} has "
                f"{free / 1e9:.1f} GB free.\n"
                "Point EIGENLENS_CACHE at a larger disk, or pass --data.cache false."
            )

    def _open_new_shards(self) -> None:
        first = len(self._shards)
        for path in sorted(set(self.folder.glob("*.arrow")) - self._opened):
            try:
                self._shards.append(_read_shard(path))
                self._opened.add(path)
            except pa.ArrowInvalid:  # damaged from outside, so its features get encoded again
                path.unlink(missing_ok=True)
            except OSError:  # it may be sound, and in use by others
                continue
        if new := list(enumerate(self._shards))[first:]:
            places = [np.stack(np.broadcast_arrays(at, np.arange(len(s.keys))), axis=1) for at, s in new]
            keys = np.concatenate([self._keys, *(shard.keys for _, shard in new)])
            order = keys.argsort(kind="stable")
            self._keys = keys[order]
            self._places = np.concatenate([self._places, *places], dtype=np.int32)[order]


def _key(identity: str) -> bytes:
    return xxhash.xxh3_128_digest(identity.encode(errors="surrogatepass"))


def _write_shard(path: Path, keys: list[bytes], features: list[Tensor]) -> None:
    raw = torch.cat(features).view(torch.uint8).numpy()
    tokens = pa.FixedSizeListArray.from_arrays(raw.ravel(), raw.shape[1])
    column = pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, features)]), tokens)
    dtype = str(features[0].dtype).removeprefix("torch.")
    batch = pa.record_batch([pa.array(keys, pa.binary(16)), column], ["key", dtype])
    with atomic_write(path) as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write(batch)


def _read_shard(path: Path) -> _Shard:
    with pa.memory_map(str(path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    keys, column = batch.columns
    return _Shard(
        np.frombuffer(keys.buffers()[1], "S16", len(keys)),
        column.offsets.to_numpy(),
        column.values.values.to_numpy().reshape(len(column.values), -1),
        getattr(torch, batch.schema.names[1]),
    )
