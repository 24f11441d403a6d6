"""``eigenlens audit``."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eigenlens.auditing import Audit, suspect_rows, write_audit
from eigenlens.auditing.report import FILES
from eigenlens.core.errors import require
from eigenlens.core.files import File
from eigenlens.core.outputs import replacing
from eigenlens.storage import load, read_checkpoint
from eigenlens.workflows.runs import Run
from eigenlens.workflows.stored_data import data_of


def audit(
    run: str | os.PathLike[str],
    *,
    out: File | None = None,
    data: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Audit:
    """Rank a run's training rows by how likely they are wrong, and write ``audit.csv`` and ``audit.html``.

    Args:
        run: Its folder.
        out: Where to write. By default the run's folder, or for other rows than the run's a folder within it.
        data: Arguments of its DataModule to replace, such as ``{"root": FOLDER}``.
        overwrite: Replace files that were edited.
        **options: Those of ``eigenlens.load``.
    """
    require(Path(run).is_dir(), f"{os.fspath(run)} is not a folder. Name the folder of a trained run.")
    dataset = data_of(stored := read_checkpoint(Path(run)), options.get("trust", False), data)
    dataset.setup("audit")
    content = dataset.samples.digest()
    is_own = (
        Run(Path(run)).results().get("protocol", {}).get("train_content", "" if data else content) == content
    )
    if getattr(dataset, "val_share", None) and not dataset.noise_ratio:  # rows set aside can be wrong too
        dataset = data_of(stored, options.get("trust", False), {**(data or {}), "val_share": 0})
        dataset.setup("audit")
    folder = Path(out or (run if is_own else Path(run, f"audit-{content[:8]}")))
    with replacing([folder / name for name in FILES], overwrite):
        return write_audit(dataset, *suspect_rows(load(run, **options), dataset), folder)
