"""``eigenlens export``: embeddings for a vector database, and weights for the library they came from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenlens.core.errors import require
from eigenlens.core.files import atomic_write
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.workflows.index import read_index
from eigenlens.workflows.trained import Trained


def export_embeddings(index: str | Path, out: str | Path) -> list[Path]:
    """Write an index's float32 unit vectors, and return the files.

    ``x.parquet`` has the columns ``path`` and ``embedding``. ``x.npy`` comes with ``x.paths.csv``.
    """
    out = Path(out)
    require(out.suffix in (".npy", ".parquet"), f"Embeddings go to a .npy or .parquet file, not {out}.")
    content = read_index(Path(index))
    vectors = content["vectors"].numpy()
    with atomic_write(out) as file:
        if out.suffix == ".parquet":
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            pq.write_table(pa.table({"path": content["paths"], "embedding": column}), file)
            return [out]
        np.save(file, vectors)
    write_csv(pd.DataFrame({"path": content["paths"]}), listing := out.with_suffix(".paths.csv"))
    return [out, listing]


def export_model(run: str | Path, out: str | Path, flags: Sequence[str] = ()) -> list[Path]:
    """Write a fine-tuned CLIP for open_clip, or a VLM's adapter for peft, and return the files."""
    out = Path(out)
    require(not (out.is_file() or any(out.glob("*"))), f"{out} is not empty. Name a new folder.")
    model = Trained(run, flags).model
    outside = sorted({name.partition(".")[0] for name in model.trained_parameters()} - {"backbone"})
    require(
        not outside,
        f"{run} also trained {', '.join(outside)}, for which the backbone's own format has no place. "
        "Export the embeddings of an index instead, or train the backbone alone, as pairs_finetune does.",
    )
    out.mkdir(parents=True, exist_ok=True)
    model.backbone.export(out, model.temperature)
    return sorted(out.iterdir())
