"""An imitation of Apple's GPU on the CPU. Its tensors say `mps`, refuse float64, and do not mix with others.

The backward pass is not watched: it makes the same types as the forward pass.
"""

import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

MPS = torch.device("mps", 0)
_MIXING = ("copy_", "__getitem__", "__setitem__", "_has_compatible_shallow_copy_type", "view_as", "expand_as")
_NOT_THERE = ("numpy", "__array__", "linalg_eigh", "linalg_svdvals")


def _is_there(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_mps", False)


def _names_it(value):
    return isinstance(value, str | torch.device) and str(value).startswith("mps")


def _put(value):
    if isinstance(value, Tensor) and not value.is_meta:
        if value.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        value.untyped_storage().on_mps = True


class Apple(TorchFunctionMode):
    calls = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if name == "__get__" and _is_there(args[0]):
            answers = {"device": MPS, "is_cpu": False, "is_mps": True}
            if (field := getattr(func.__self__, "__name__", "")) in answers:
                return answers[field]
        if name in ("to", "cpu", "cuda"):
            return self._move(func, args, kwargs)
        given = tree_leaves((args, kwargs))
        asked, there = any(map(_names_it, given)), any(map(_is_there, given))
        if name in ("device", "_parse_to", "__set__", "backward", "grad") or not (asked or there):
            return func(*args, **kwargs)
        assert name not in _NOT_THERE, f"{name} does not run on MPS"
        if name in ("copy_", "__setitem__", "__getitem__") and not _is_there(args[0]):
            assert name == "copy_", "a tensor on the CPU is indexed by one on MPS"
            return func(*args, **kwargs)
        strays = [x for x in given if isinstance(x, Tensor) and x.ndim and x.numel() and not _is_there(x)]
        assert asked or name in _MIXING or not strays, f"{name} mixes MPS and the CPU"
        args, kwargs = tree_map(lambda x: "cpu" if _names_it(x) else x, (args, kwargs))
        tree_map(_put, result := func(*args, **kwargs))
        self.calls += 1
        return result

    @staticmethod
    def _move(func, args, kwargs):
        source, others = args[0], [*args[1:], *kwargs.values()]
        places = [x for x in others if isinstance(x, str | torch.device | Tensor)]
        there = (
            any(_names_it(x) or _is_there(x) for x in places)
            if places or func.__name__ == "cpu"
            else _is_there(source)
        )
        args, kwargs = tree_map(lambda x: "cpu" if _names_it(x) else x, (args, kwargs))
        result = func(*args, **kwargs)
        if there != _is_there(source):
            if torch.float64 in (source.dtype, result.dtype) and not there and result.dtype != source.dtype:
                raise TypeError("MPS has no float64, even on the way out")
            result = result.clone()
        if there:
            _put(result)
        return result


def trainer_options():
    return {"strategy": SingleDeviceStrategy(MPS, _Accelerator()), "accelerator": "auto"}


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass
