"""``eigenlens export``: embeddings for a vector database, and weights for the library they came from."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenlens.core.errors import require
from eigenlens.core.files import File, atomic_write, printable
from eigenlens.core.outputs import replacing
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.search.gallery import Gallery
from eigenlens.storage import load

_FILE_SUFFIXES = (".onnx", ".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".npy", ".parquet", ".zip")


def export_embeddings(index: File, out: File, overwrite: bool = False) -> list[Path]:
    """Write an index's float32 unit vectors, and return the files.

    ``x.parquet`` has the columns ``path`` and ``embedding``. ``x.npy`` comes with ``x.paths.csv``.
    """
    out = Path(out)
    require(out.suffix in (".npy", ".parquet"), f"Embeddings go to a .npy or .parquet file, not {out}.")
    gallery = Gallery.read(Path(index))
    vectors, paths = gallery.embeddings.vectors.numpy(), [printable(path) for path in gallery.paths]
    files = [out] if out.suffix == ".parquet" else [out, out.with_suffix(".paths.csv")]
    with replacing(files, overwrite), atomic_write(out) as file:
        if out.suffix == ".parquet":
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            pq.write_table(pa.table({"path": paths, "embedding": column}), file)
        else:
            np.save(file, vectors)
            write_csv(pd.DataFrame({"path": paths}), files[1])
    return files


def export_model(run: File, out: File, overwrite: bool = False, **options: Any) -> list[Path]:
    """Write a trained backbone for its own library, or a VLM's adapter for peft, and return the files.

    ``options`` are those of ``eigenlens.load``.
    """
    out = Path(out)
    require(
        out.suffix.lower() not in _FILE_SUFFIXES and not out.is_file(),
        f"A model is exported as a folder for open_clip, transformers or peft, but {out} names a file.",
    )
    exact: dict[str, Any] = {"device": "cpu", "precision": 32}
    model = load(run, **options | exact)
    outside = sorted({name.partition(".")[0] for name in model.trained_parameters()} - {"backbone"})
    require(
        not outside,
        f"{run} also trained {', '.join(outside)}, for which the backbone's own format has no place. "
        "Export the embeddings of an index instead, or train the backbone alone, as pairs_finetune does.",
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.parent) as scratch:  # only the library knows its files' names
        model.backbone.export(Path(scratch), model.temperature)
        moves = {out / path.name: path for path in sorted(Path(scratch).iterdir())}
        with replacing(list(moves), overwrite):
            out.mkdir(exist_ok=True)
            for target, path in moves.items():
                shutil.move(path, target)
    return list(moves)
