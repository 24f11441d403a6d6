"""What a paper's module defines, and the evaluation that follows from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from eigenlens.core.batches import EvalBatch, Inputs, Side
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import require
from eigenlens.core.records import Item
from eigenlens.lightning_modules.distributed import join_batches
from eigenlens.metrics.evaluation import Evaluation
from eigenlens.networks.tower import Reader, Tokens, Tower


class RetrievalEncoder(LightningModule):
    """Embeds queries and targets, scores them, and evaluates a split.

    A paper's module fills in :meth:`towers`, :meth:`embed_queries`, :meth:`embed_targets` and,
    unless it is the dot product, :meth:`score`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._embedded: dict[Side, dict[int, Embeddings]] = {"query": {}, "target": {}}
        self.evaluation: Evaluation | None = None
        """The split that was evaluated last, for callbacks."""
        self.metrics: dict[str, float] = {}
        """The latest metrics of every evaluated split."""
        self.validated_at: int | None = None

    @property
    def chunk_size(self) -> int | None:
        """The most rows to embed at once."""
        return None

    def protocol(self) -> dict[str, object]:
        """What about this model's scoring makes its figures incomparable with others."""
        return {}

    def towers(self, side: Side) -> Mapping[str, Tower]:
        """The towers that read one side. Their outputs are the keyword arguments of its ``embed`` method."""
        raise NotImplementedError

    def gallery_item(self, image: str) -> Item:
        """A picture as a target."""
        return Item(image)

    embed_queries: Any
    embed_targets: Any

    def score(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        """The similarity of every query to every target. Autocast is off."""
        return queries.vectors @ targets.vectors.T

    def rank_scores(self, asked: Embeddings, gallery: Embeddings, reverse: bool = False) -> Tensor:
        """The scores by which ``gallery`` is ranked. With ``reverse``, the gallery holds the queries."""
        return self.score(gallery, asked).T if reverse else self.score(asked, gallery)

    def readers(self, side: Side) -> dict[str, Reader]:
        return {name: tower.reader for name, tower in self.towers(side).items()}

    def fill_cache(self, side: Side, items: Collection[Item]) -> None:
        with self.mixed_precision():
            for tower in self.towers(side).values():
                tower.fill_cache(items, self.device)

    def embed(self, side: Side, inputs: Inputs) -> Embeddings:
        features: dict[str, Tokens] = {name: tower(inputs[name]) for name, tower in self.towers(side).items()}
        return self.embed_queries(**features) if side == "query" else self.embed_targets(**features)

    def embed_items(self, side: Side, items: Sequence[Item]) -> Embeddings:
        """Embed items for inference, outside the Trainer's loops."""
        parts, size = [], self.chunk_size or 128
        with self._evaluating(), self.mixed_precision():
            for start in range(0, len(items), size):
                inputs = {
                    name: read(items[start : start + size]) for name, read in self.readers(side).items()
                }
                parts.append(self.embed(side, self.transfer_batch_to_device(inputs, self.device, 0)))
        return Embeddings.cat(parts)

    def mixed_precision(self) -> AbstractContextManager[Any]:
        """The Trainer's precision, for work that Lightning does not wrap in it."""
        return self.trainer.precision_plugin.forward_context() if self._trainer else nullcontext()

    def full_precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, enabled=False)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        if training := self.training:  # switching visits every layer, which would slow a search
            self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            if training:
                self.train()

    def validation_step(self, batch: EvalBatch) -> None:
        self._embedded[batch.side][batch.start] = self.embed(batch.side, batch.inputs)

    def test_step(self, batch: EvalBatch) -> None:
        self.validation_step(batch)

    def predict_step(self, batch: EvalBatch) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        self.validated_at = self.global_step
        self._evaluate()

    def on_test_epoch_end(self) -> None:
        self._evaluate()

    def on_predict_epoch_end(self) -> None:
        self._collect()

    def _collect(self) -> Evaluation:
        split = self.trainer.datamodule.current_split  # type: ignore[attr-defined]
        queries, targets = (join_batches(self, batches) for batches in self._embedded.values())
        self._embedded = {"query": {}, "target": {}}
        require(
            [len(queries), len(targets)] == [len(side) for side in split.distinct],
            "Retrieval metrics need the whole split. Leave limit_val_batches and limit_test_batches unset.",
        )
        self.evaluation = Evaluation(split, queries, targets, self.rank_scores)
        return self.evaluation

    def _evaluate(self) -> None:
        if self.trainer.sanity_checking or self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            self._embedded = {"query": {}, "target": {}}
            return
        evaluation = self._collect()
        recalls = evaluation.recalls(self.global_rank, self.trainer.world_size)
        summary = self.trainer.datamodule.summarise(recalls)  # type: ignore[attr-defined]
        metrics = {f"{evaluation.split.name}/{name}": value for name, value in summary.items()}
        self.metrics |= metrics
        self.log_dict(metrics)
