"""An index's embeddings, for a vector database."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenlens.core.errors import require
from eigenlens.core.files import File, atomic_write, printable
from eigenlens.core.outputs import replacing
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.search.gallery import Gallery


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
