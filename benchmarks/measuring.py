"""Timing work and its peak memory, each side in a process of its own."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import Any, NamedTuple

import torch

from benchmarks import stopwatch
from eigenlens.core.hardware import choose_precision

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PRECISION = choose_precision()
DTYPE = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(PRECISION)
CLIP = "ViT-B-32-quickgelu"
WEIGHTS = os.environ.get("EIGENLENS_BENCH_CLIP", "openai")
VLM = os.environ.get("EIGENLENS_BENCH_VLM", "HuggingFaceTB/SmolVLM-256M-Instruct")
"""``gpu_check`` puts random weights in their place."""

Line = dict[str, str]
"""A row of a table on the page. Rows with the same columns share a table."""


class Measured(NamedTuple):
    seconds: float
    gigabytes: float | None = None
    result: Any = None

    def __str__(self) -> str:
        took = (
            f"{self.seconds:,.{1 + (self.seconds < 10)}f} s"
            if self.seconds >= 1
            else f"{1000 * self.seconds:.3g} ms"
        )
        return took + (f", {self.gigabytes:.1f} GB" if self.gigabytes else "")


def race(work: str, against: str, ours: Measured, theirs: Measured, same: str) -> Line:
    ratio = theirs.seconds / ours.seconds
    gain = f"**{ratio:,.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}×**"
    times = {"Ours": str(ours), "Theirs": str(theirs), "Speed-up": gain}
    return {"Work": work, "Against": against, **times, "Same result": same}


def limit(work: str, measured: object) -> Line:
    return {"Work": work, "Measured": str(measured)}


def agree(what: str, ours: Any, theirs: Any, tolerance: float) -> str:
    """Stop unless both sides computed the same."""
    gap = float((torch.as_tensor(ours).cpu() - torch.as_tensor(theirs).cpu()).abs().max())
    if not gap <= tolerance:
        raise SystemExit(f"The two sides differ in {what} by {gap}:\n{ours}\n{theirs}")
    return f"{what} within {gap:.1g}" if gap else f"{what} equal"


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def autocast() -> torch.autocast:
    return torch.autocast(DEVICE, DTYPE, enabled=DTYPE is not None)


def typical(work: Callable[[], Any], repeats: int = 15, warm: bool = True) -> Measured:
    """The median time."""
    times = []
    for _ in range(warm + repeats):
        start, result = now(), work()
        times.append(now() - start)
    return Measured(median(times[warm:]), result=result)


def _gigabytes(maxrss: float) -> float:
    return maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def _with_memory(environment: dict[str, str], work: Callable[..., Measured], *arguments: Any) -> Measured:
    os.environ.update(environment)
    measured = work(*arguments)
    on_host = _gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return measured._replace(
        gigabytes=torch.cuda.max_memory_allocated() / 1e9 or on_host if DEVICE == "cuda" else on_host
    )


def alone(work: Callable[..., Measured], *arguments: Any) -> Measured:
    """Run self-timed work in a new process, and add its peak memory. A spawned one would inherit ours."""
    (context := get_context("forkserver")).set_forkserver_preload([])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_with_memory, dict(os.environ), work, *arguments).result()


def whole_command(module: str, arguments: Sequence[object]) -> Measured:
    """From starting Python to its exit."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run([sys.executable, stopwatch.__file__, *command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{module} {arguments} failed:\n{done.stderr[-4000:]}")
    seconds, maxrss = map(float, done.stdout.split())
    return Measured(seconds, _gigabytes(maxrss))


def median_run(work: Callable[[], Measured]) -> Measured:
    """Of three, unless the first takes over five minutes."""
    if (first := work()).seconds > 300:
        return first
    return sorted([first, work(), work()], key=lambda measured: measured.seconds)[1]


def new_folder(scratch: Path) -> Path:
    return Path(mkdtemp(dir=scratch))


def cold_cache(scratch: Path) -> None:
    os.environ["EIGENLENS_CACHE"] = str(new_folder(scratch))
