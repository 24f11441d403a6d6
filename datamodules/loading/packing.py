"""A batch as one tensor. Each tensor that a worker sends costs an open file, and a copy to the device."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

_ALIGNMENT = 16


class _Slot:
    """Where a tensor's bytes are. They keep their order in memory, so that packing is a plain copy."""

    def __init__(self, tensor: Tensor, start: int) -> None:
        self.dtype, self.shape, self.span = tensor.dtype, tensor.shape, slice(start, start + tensor.nbytes)
        self.strides = torch.empty_like(tensor, device="meta").stride()

    def within(self, buffer: Tensor) -> Tensor:
        return buffer[self.span].view(self.dtype).as_strided(self.shape, self.strides)


@dataclass
class Packed:
    buffer: Tensor
    layout: Any
    """The batch, with a slot in each tensor's place."""

    def pin_memory(self) -> Self:
        return replace(self, buffer=self.buffer.pin_memory())

    def unpack(self, device: torch.device) -> Any:
        buffer = self.buffer.to(device, non_blocking=self.buffer.is_pinned())
        return apply_to_collection(self.layout, _Slot, _Slot.within, buffer)


def pack(batch: Any) -> Packed:
    slots: list[tuple[_Slot, Tensor]] = []

    def place(tensor: Tensor) -> _Slot:
        end = slots[-1][0].span.stop if slots else 0
        slots.append((_Slot(tensor, end + -end % _ALIGNMENT), tensor))
        return slots[-1][0]

    layout = apply_to_collection(batch, Tensor, place)
    buffer = torch.empty(slots[-1][0].span.stop, dtype=torch.uint8)
    for slot, tensor in slots:
        slot.within(buffer).copy_(tensor)
    return Packed(buffer, layout)


def size_of(batch: Any) -> int:
    sizes: list[int] = []
    apply_to_collection(batch, Tensor, lambda tensor: sizes.append(tensor.nbytes))
    return sum(sizes)
