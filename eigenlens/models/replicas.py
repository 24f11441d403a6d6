"""One model on several devices, for inference without a Trainer."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from queue import SimpleQueue

import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.core.hardware import keep_freed_memory
from eigenlens.core.records import Item, Side
from eigenlens.models.base import Retriever

PIECE = 1024


class Replicas:
    """A thread drives each device. Decoding and torch's kernels run outside Python's lock.

    Args:
        model: The first, on its device.
        devices: How many of that kind to use. By default every GPU.
        asked: The device as the user named it. One with a number is used alone.
    """

    def __init__(self, model: Retriever, devices: int | None = None, asked: object = None) -> None:
        keep_freed_memory()
        home, gpus = model.device, torch.cuda.device_count()
        count = devices or (gpus if home.type == "cuda" and ":" not in str(asked) else 1)
        require(count >= 1 and (home.type != "cuda" or count <= gpus), f"There are not {count} devices.")
        others = (
            [torch.device("cuda", at) for at in range(gpus) if at != home.index]
            if home.type == "cuda"
            else [home] * count
        )
        self.model, self._others, self._copies = model, others[: count - 1], list[Retriever]()

    def map[P, T](self, work: Callable[[Retriever, P], T], pieces: Sequence[P]) -> list[T]:
        """Each piece goes to whichever model is free. Copies are made only once there is work for them."""
        if len(pieces) < 2 or not self._others:
            return [work(self.model, piece) for piece in pieces]
        self._copies = self._copies or [deepcopy(self.model).to(device) for device in self._others]
        free: SimpleQueue[Retriever] = SimpleQueue()
        for model in (self.model, *self._copies):
            free.put(model)

        def run(piece: P) -> T:
            model = free.get()
            try:
                return work(model, piece)
            finally:
                free.put(model)

        with ThreadPoolExecutor(1 + len(self._copies)) as pool:
            return list(pool.map(run, pieces))

    def features(self, side: Side, items: list[Item], field: str | None, cache: bool) -> Tensor:
        """See ``Retriever.features``. ``cache`` stores the frozen stems' outputs too."""

        def work(model: Retriever, some: list[Item]) -> Tensor:
            if cache:
                model.fill_cache(side, some.copy)
            return model.features(side, some, field)

        size = PIECE if self._others else len(items)
        return torch.cat(self.map(work, [items[at : at + size] for at in range(0, len(items), size)]))
