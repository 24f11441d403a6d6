"""Giving the plugins each row's probability of being wrong."""

from collections.abc import Mapping
from copy import deepcopy

from eigenlens.auditing import Verdicts
from eigenlens.core.samples import Samples
from eigenlens.datamodules.noise import Part
from eigenlens.models import Retriever

WRONG = "probability_wrong"


def judged(
    model: Retriever, samples: Samples, parts: Mapping[str, Part], cache: bool, trial: bool
) -> Verdicts:
    """Call it before training. Rows that are scored later need a copy of a backbone that is to be trained."""
    verdicts = Verdicts(model, samples, parts, cache and not trial, sample=256 if trial else None)
    if not verdicts.is_complete and any(weight.requires_grad for weight in model.backbone.parameters()):
        frozen = {id(weight): weight for weight in model.parameters() if not weight.requires_grad}
        verdicts.reader.model = deepcopy(model, frozen).eval()
    return verdicts
