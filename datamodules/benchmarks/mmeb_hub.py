"""Fetching MMEB from the Hugging Face hub."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import huggingface_hub
from filelock import FileLock

from eigenlens.core.errors import InputError
from eigenlens.core.progress import progress


def fetch_train(root: Path, subsets: Sequence[str]) -> None:
    archives = [f"images_zip/{name}.zip" for name in subsets]
    _fetch(root / "MMEB-train", [f"{name}/original-*" for name in subsets], archives, "images")


def fetch_eval(root: Path, subsets: Sequence[str]) -> None:
    _fetch(root / "MMEB-eval", [f"{name}/test-*" for name in subsets], ["images.zip"], "")


def _fetch(folder: Path, tables: list[str], archives: list[str], into: str) -> None:
    repository = f"TIGER-Lab/{folder.name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            huggingface_hub.snapshot_download(
                repository, repo_type="dataset", local_dir=folder, allow_patterns=[*tables, *archives]
            )
            for archive in progress(archives, "Unpacking", unit="archive"):
                if not (done := (folder / archive).with_suffix(".unpacked")).exists():
                    with ZipFile(folder / archive) as images:
                        images.extractall(folder / into)
                    done.touch()
    except (OSError, BadZipFile) as error:
        raise InputError(
            f"Cannot fetch {repository}: {str(error).splitlines()[0][:200]}\n"
            f"To use a local copy, put it in {folder} and pass --data.download false."
        ) from error
