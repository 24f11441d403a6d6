"""The feature cache: outputs of frozen networks on disk, memory-mapped and shared between processes."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import platformdirs
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from eigenlens.core.errors import InputError
from eigenlens.core.files import digest, write_tensors
from eigenlens.core.progress import progress

FORMAT = 1
BATCH = 32
SHARD = 16 * BATCH

Key = TypeVar("Key")


def cache_folder() -> Path:
    return Path(os.environ.get("EIGENLENS_CACHE") or platformdirs.user_cache_dir("eigenlens"))


class FeatureCache:
    """Maps inputs to (length, width) features, for one network in one precision.

    A folder holds immutable shards. Processes that need the same inputs cut them into the same
    shards and take one lock per shard, so they share the work, and a killed one loses one shard.

    Args:
        fingerprint: Everything besides the input that decides a feature's value.
    """

    def __init__(self, fingerprint: str) -> None:
        self.folder = cache_folder() / f"features-{FORMAT}" / fingerprint
        self._names: dict[Any, str] = {}
        self._forget_shards()

    def _forget_shards(self) -> None:
        self._opened: set[Path] = set()
        self._features: dict[str, np.ndarray] = {}
        self._dtype = torch.float32

    def __getstate__(self) -> tuple[Path, dict[Any, str]]:
        """A worker process maps the shards again instead of receiving a copy of them."""
        return self.folder, self._names

    def __setstate__(self, state: tuple[Path, dict[Any, str]]) -> None:
        self.folder, self._names = state
        self._forget_shards()
        self._open_new_shards()

    def __contains__(self, key: object) -> bool:
        return key in self._names

    def read(self, keys: Sequence[Any]) -> tuple[Tensor, Tensor]:
        """The features (N, longest, width), padded with zeros, and their lengths (N,)."""
        rows = [self._features[self._names[key]] for key in keys]
        lengths = [len(row) for row in rows]
        raw = np.zeros((len(rows), max(lengths), rows[0].shape[1]), np.uint8)
        for index, row in enumerate(rows):
            raw[index, : len(row)] = row
        return torch.from_numpy(raw).view(self._dtype), torch.tensor(lengths)

    def fill(
        self,
        identities: Mapping[Key, str],
        encode: Callable[[Sequence[Key]], Sequence[Tensor]],
        label: str,
    ) -> None:
        """Encode whichever keys are not stored yet.

        Args:
            identities: For each key, a text that changes whenever its content does.
            encode: Turns some keys into one (length, width) tensor each.
            label: What the progress bar calls the keys.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        self._open_new_shards()
        names = {key: digest(identity) for key, identity in identities.items()}
        missing = [key for key, name in names.items() if name not in self._features]
        shards = [missing[start : start + SHARD] for start in range(0, len(missing), SHARD)]
        for timeout in (0, -1):  # first take what nobody is working on, then wait for the rest
            busy = []
            for done, keys in enumerate(progress(shards, f"Encoding {label}", unit="shard")):
                stored = [names[key] for key in keys]
                path = self.folder / f"{digest(stored)}.pt"
                try:
                    with FileLock(path.with_suffix(".lock"), timeout=timeout):
                        if not path.exists():
                            features = self._encode(keys, encode, left=len(missing) - done * SHARD)
                            lengths = [len(feature) for feature in features]
                            write_tensors(
                                path, {"names": stored, "lengths": lengths, "values": torch.cat(features)}
                            )
                except Timeout:
                    busy.append(keys)
            shards = busy
        self._open_new_shards()
        self._names |= names

    def _encode(
        self, keys: list[Key], encode: Callable[[Sequence[Key]], Sequence[Tensor]], left: int
    ) -> list[Tensor]:
        features: list[Tensor] = []
        for start in range(0, len(keys), BATCH):
            features += encode(keys[start : start + BATCH])
            if start == 0:
                self._check_room(left * sum(feature.nbytes for feature in features) / len(features))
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
        for path in sorted(set(self.folder.glob("*.pt")) - self._opened):
            try:
                shard = torch.load(path, mmap=True, weights_only=True)
            except (RuntimeError, OSError):  # damaged from outside; its features get encoded again
                path.unlink(missing_ok=True)
                continue
            self._dtype = shard["values"].dtype
            rows = np.split(shard["values"].view(torch.uint8).numpy(), np.cumsum(shard["lengths"])[:-1])
            self._features.update(zip(shard["names"], rows, strict=True))
            self._opened.add(path)
