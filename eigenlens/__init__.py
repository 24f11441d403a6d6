"""Train multimodal retrieval models on imperfect data.

Each name is imported on first use, so that ``eigenlens --help`` answers at once.
"""

from typing import TYPE_CHECKING

from eigenlens.core.errors import InputError
from eigenlens.core.lazy import lazy_names

__version__ = "0.2.0"
__all__ = ["Index", "InputError", "audit", "compare", "evaluate", "fit", "load"]

if TYPE_CHECKING:
    from eigenlens.search import Index
    from eigenlens.storage import load
    from eigenlens.workflows.audits import audit
    from eigenlens.workflows.comparing import compare
    from eigenlens.workflows.evaluating import evaluate
    from eigenlens.workflows.fitting import fit
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        Index="search",
        load="storage",
        audit="workflows.audits",
        compare="workflows.comparing",
        evaluate="workflows.evaluating",
        fit="workflows.fitting",
    )
