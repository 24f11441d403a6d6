"""What the commands do, callable from Python too. Each name is imported on first use."""

from typing import TYPE_CHECKING

from eigenlens.core.lazy import lazy_names

__all__ = ["Index", "Job", "Run", "export_embeddings", "export_model", "run_table"]

if TYPE_CHECKING:
    from eigenlens.exporting import export_embeddings, export_model
    from eigenlens.search import Index
    from eigenlens.workflows.grids import run_table
    from eigenlens.workflows.job import Job
    from eigenlens.workflows.runs import Run
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        Index="search",
        export_embeddings="exporting",
        export_model="exporting",
        run_table="workflows.grids",
        Job="workflows.job",
        Run="workflows.runs",
    )
