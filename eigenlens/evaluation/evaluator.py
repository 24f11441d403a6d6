"""From a retriever and a split to ranks and metrics."""

from torch import Tensor

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.processes import ALONE, Process
from eigenlens.core.records import Item, Side, Split
from eigenlens.evaluation.ranking import Embedded, Ranking
from eigenlens.evaluation.results import Result
from eigenlens.models import Retriever


def evaluate_split(model: Retriever, split: Split, batch_size: int = 128, cache: bool = True) -> Result:
    return embed_split(model, split, batch_size, cache).result()


def embed_split(
    model: Retriever, split: Split, batch_size: int = 128, cache: bool = True, process: Process = ALONE
) -> Ranking:
    """Embed each distinct item of a split once. All processes must call it, and they share the work.

    Args:
        model: On its device, in its precision.
        split: The questions and galleries.
        batch_size: The most items to embed at once.
        cache: Keep the output of frozen networks on disk.
        process: This one among those that share the work.
    """

    def embed(side: Side) -> Embedded:
        # Copies are embedded once, so that they tie exactly. In this order, neither the files' names nor
        # the rows' order decides which items share a batch, and texts of similar length do.
        contents = {item: item.by_content() for item in split.distinct[side]}
        distinct = sorted({key: item for item, key in contents.items()}.items(), key=lambda x: _order(x[0]))
        items, rows = [item for _, item in distinct], {key: row for row, (key, _) in enumerate(distinct)}
        if cache:
            model.fill_cache(side, lambda: items)
        embedded = _embed_shared(model, side, items, batch_size, process)
        return Embedded(embedded, {item: rows[key] for item, key in contents.items()})

    def score(asked: Embeddings, gallery: Embeddings, reverse: bool) -> Tensor:
        with model.inferring():
            return model.rank_scores(asked, gallery, reverse)

    sides: tuple[Side, Side] = "target", "query"
    return Ranking(split, {side: embed(side) for side in sides if split.distinct[side]}, score, process)


def _order(item: Item) -> tuple[bool, int, str]:
    return item.image is not None, len(item.text or ""), repr(item)


def _embed_shared(model: Retriever, side: Side, items: list[Item], size: int, process: Process) -> Embeddings:
    if process.total == 1:
        return model.embed(side, items, size)
    starts = range(0, len(items), size)[process.rank :: process.total]
    mine = {start: model.embed(side, items[start : start + size], size).map(Tensor.cpu) for start in starts}
    return Embeddings.cat(process.gather(mine)).map(lambda tensor: tensor.to(model.device))
