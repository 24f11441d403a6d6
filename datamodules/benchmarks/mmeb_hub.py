"""Fetching MMEB from the Hugging Face hub."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

import huggingface_hub
from filelock import FileLock

from eigenlens.core.errors import InputError, cause_of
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
            # Offline, the hub's client hands back the folder as it is.
            if absent := [name for name in [*tables, *archives] if not any(folder.glob(name))]:
                raise OSError(f"the hub cannot be reached, or has no {absent[0]}")
            for archive in progress(archives, "Unpacking", unit="archive"):
                if not (done := (folder / archive).with_suffix(".unpacked")).exists():
                    with ZipFile(folder / archive) as images:
                        images.extractall(folder / into)
                    done.touch()
    except Exception as error:  # the hub's client and its backends share no class of errors
        raise InputError(
            f"Cannot fetch {repository}: {cause_of(error)}\n"
            f"To use a local copy, put it in {folder} and pass --data.download false."
        ) from error
