"""Run the benchmarks, and write their tables into the docs page."""

import os
import platform
import re
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

import torch

from benchmarks.measuring import DEVICE
from benchmarks.page import tables, update
from eigenlens.core.errors import InputError
from eigenlens.core.hardware import choose_precision

CASES = {
    name: f"benchmarks.{module}:{name}"
    for module, names in {
        "waiting": "time_to_accuracy under_noise indexing",
        "nearest": "a_query",
        "clip_training": "full_step locked_image",
        "zero_shot": "zero_shot",
        "composed": "composed",
        "maths": "leave_one_out recall noise",
        "vlm": "lora_step large_batch",
        "sources": "clip_step",
        "scale": "a_million_vectors coco_5k sparse_graph search",
        "large_tables": "a_million_rows ten_million_rows audit_against_lemon audit_at_scale",
        "serving": "api onnx",
        "commands": "commands python_names",
    }.items()
    for name in names.split()
}


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    chip = torch.cuda.get_device_name() if DEVICE == "cuda" else named[1] if named else platform.processor()
    return f"{chip}, {os.cpu_count()} cores, {choose_precision()}, torch {version('torch')}"


def main() -> None:
    parser = ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds flickr8k/ and colourways/")
    parser.add_argument("--page", type=Path, help="also write the figures into this page")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}. Allowed: {', '.join(CASES)}")
    for name in options.cases or CASES:
        with TemporaryDirectory() as scratch:
            os.environ["EIGENLENS_CACHE"] = f"{scratch}/cache"
            lines = list(resolve_name(CASES[name])(options.data.resolve(), Path(scratch)))
        print(tables(lines), end="\n\n", flush=True)
        if options.page:
            update(options.page, hardware(), name, lines)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(
            f"error: {error}\nFor the benchmarks, name the datasets' folder: make bench DATA=DIR"
        ) from None
