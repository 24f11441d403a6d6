"""Sharing work among the processes of a run."""

from typing import Any, NamedTuple, TypeVar

import torch.distributed as dist

T = TypeVar("T")


class Process(NamedTuple):
    """This process among those that share a run. By default it is alone."""

    rank: int = 0
    total: int = 1

    def gather(self, mine: dict[int, T]) -> list[T]:
        """The numbered pieces of all processes, in order. They travel pickled, so keep them on the CPU."""
        shares: list[Any] = [mine] * self.total
        if self.total > 1:
            dist.all_gather_object(shares, mine)
        pieces = {number: piece for share in shares for number, piece in share.items()}
        return [pieces[number] for number in sorted(pieces)]


ALONE = Process()
