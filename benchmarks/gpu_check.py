"""One command that tries eigenlens on a GPU, with no network and no outside data, and writes one report."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import open_clip
import pandas as pd
import torch
from safetensors.torch import save_file

from benchmarks.__main__ import hardware
from benchmarks.measuring import CLIP
from eigenlens.datamodules.scenes import write_scenes
from tests import tiny_vlms

BUDGET = 570
"""Seconds. What has not finished by then is reported as such."""
RACES = ["leave_one_out recall noise sparse_graph clip_step", "lora_step"]


def prepare(scratch: Path) -> None:
    """Scenes, also in Flickr8k's layout for the races; and ViT-B/32 and SmolVLM-256M with random weights."""
    write_scenes(scenes := scratch / "scenes", {"train": 200, "test": 2})
    write_scenes(scratch / "few", {"train": 6, "test": 2})
    pairs = pd.read_csv(scenes / "pairs/train.csv").drop_duplicates("image")
    (layout := scratch / "flickr8k").mkdir()
    (layout / "images").symlink_to(scenes / "images")
    names = [Path(path).name for path in pairs.image]
    captions = (
        f"{name}#{at}\t{text} {at}\n" for name, text in zip(names, pairs.text, strict=True) for at in range(5)
    )
    (layout / "Flickr8k.token.txt").write_text("".join(captions))
    (layout / "Flickr_8k.trainImages.txt").write_text("\n".join(names))
    save_file(open_clip.create_model(CLIP).state_dict(), scratch / "clip.safetensors")
    for part in tiny_vlms.smolvlm(full_size=True):
        part.save_pretrained(scratch / "vlm")


def steps(scratch: Path, precisions: list[str]) -> Iterator[tuple[str, list[object]]]:
    """Titles, and Python's arguments."""
    yield (
        "The GPU tests",
        [
            "-m",
            "pytest",
            "-q",
            "-n",
            min(6, os.cpu_count() or 1),
            "--tb=short",
            "-W",
            "ignore",
            "tests/test_gpu.py",
        ],
    )
    clip = [
        "--model.backbone.pretrained",
        scratch / "clip.safetensors",
        "--model.backbone.preprocess",
        "openai",
    ]
    backbones = dict.fromkeys(("rankvr", "sagat", "taskformer"), clip)
    backbones["fanoise"] = [
        "--model.backbone.name",
        scratch / "vlm",
        "--data.eval_rows",
        4,
        "--data.batch_size",
        16,
    ]
    for module, backbone in backbones.items():
        for precision in precisions:
            flags = [
                "--data.root",
                scratch / "few",
                "--trainer.max_steps",
                4,
                "--trainer.precision",
                precision,
            ]
            flags += ["--trainer.devices", 1, "--trainer.default_root_dir", scratch / f"{module}-{precision}"]
            yield (
                f"scenes_{module} at full size, {precision}",
                ["-m", "eigenlens", "fit", "-c", f"scenes_{module}", *backbone, *flags],
            )
    for cases in [*RACES, *["full_step"] * _has_peer()]:
        yield (
            f"Races: {cases}",
            ["-m", "benchmarks", *cases.split(), "--data", scratch],
        )


def _has_peer() -> bool:
    """The other trainers need what `make bench` installs."""
    return all(map(find_spec, ("webdataset", "sentence_transformers", "datasets")))


def run(arguments: list[object], seconds: float) -> tuple[str, str]:
    """How it ended, and what is worth showing of its output."""
    try:
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=max(seconds, 0.01),
            env=os.environ | ({"OMP_NUM_THREADS": "1"} if "pytest" in arguments else {}),
        )
    except subprocess.TimeoutExpired:
        return "not finished in time", ""
    lines = (done.stdout + done.stderr * bool(done.returncode)).strip().splitlines()
    if done.returncode:
        return "FAILED", "\n".join(["```", *lines[-60:], "```"])
    return "passed", "\n".join(
        x for x in lines if not x or x.startswith(("|", "Device")) or "passed" in x or "skipped in" in x
    ).strip()


def main() -> None:
    parser = ArgumentParser(prog="make gpu-check ARGS=", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.md"))
    parser.add_argument(
        "--cpu", action="store_true", help="rehearse without a GPU, in bf16 and with no time limit"
    )
    options, start = parser.parse_args(), time.monotonic()
    if not (torch.cuda.is_available() or options.cpu):
        parser.error("torch finds no GPU. To rehearse without one, pass --cpu.")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    report, outcomes = [f"# GPU check\n\n{hardware()}. The weights are random.\n"], []
    with TemporaryDirectory() as name:
        prepare(scratch := Path(name))
        os.environ.update(HF_HUB_OFFLINE="1", EIGENLENS_CACHE=str(scratch / "cache"))
        os.environ.update(
            EIGENLENS_BENCH_CLIP=str(scratch / "clip.safetensors"), EIGENLENS_BENCH_VLM=str(scratch / "vlm")
        )
        for title, arguments in steps(scratch, ["bf16-mixed", *["16-mixed"] * (not options.cpu)]):
            began = time.monotonic()
            outcome, shown = run(arguments, 1e6 if options.cpu else start + BUDGET - began)
            outcomes.append(outcome)
            print(heading := f"{title}: {outcome}, {time.monotonic() - began:.0f} s", flush=True)
            report.append(f"## {heading}\n\n{shown}\n")
            options.out.write_text("\n".join(report))
    print(f"Wrote {options.out}")
    raise SystemExit(set(outcomes) != {"passed"})


if __name__ == "__main__":
    main()
