"""Sharing work among the processes of a run."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor


class Process(NamedTuple):
    """This process among those that share a run. By default it is alone."""

    rank: int = 0
    total: int = 1

    def gather[T](self, mine: dict[int, T]) -> list[T]:
        """The numbered pieces of all processes, in order. They travel pickled, so keep them on the CPU."""
        shares: list[Any] = [mine] * self.total
        if self.total > 1:
            dist.all_gather_object(shares, mine)
        pieces = {number: piece for share in shares for number, piece in share.items()}
        return [pieces[number] for number in sorted(pieces)]

    def share(self, count: int) -> list[int]:
        """This process's rows of ``count``. All get equally many, so the last may repeat the first."""
        size = ceil(count / self.total)
        return [at % count for at in range(self.rank * size, (self.rank + 1) * size)]

    def join(self, mine: Tensor, count: int) -> Tensor:
        """The ``count`` rows of which each process has its :meth:`share`, with gradients."""
        return mine if self.total == 1 else _AllGather.apply(mine.contiguous(), self)[:count]

    def shared(self, compute: Callable[..., Tensor], *columns: Tensor) -> Tensor:
        """``compute(*columns)``, of which each process works out its share of the rows."""
        if self.total == 1:
            return compute(*columns)
        mine = torch.tensor(self.share(len(columns[0])), device=columns[0].device)
        return self.join(compute(*(column.index_select(0, mine) for column in columns)), len(columns[0]))


class _AllGather(torch.autograd.Function):
    """A share's gradient is the sum of all processes'. DDP then takes the mean over them."""

    @staticmethod
    def forward(ctx: Any, mine: Tensor, process: Process) -> Tensor:
        ctx.process, shares = process, [torch.empty_like(mine) for _ in range(process.total)]
        dist.all_gather(shares, mine)
        return torch.cat(shares)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        dist.all_reduce(total := gradient.clone(memory_format=torch.contiguous_format))
        return total.chunk(ctx.process.total)[ctx.process.rank], None


ALONE = Process()
