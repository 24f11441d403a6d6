"""What every retriever can do: embed each side, score, and save and load itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from eigenlens.backbones import Backbone, Tower
from eigenlens.core.embeddings import Embeddings, Tokens, to_device
from eigenlens.core.errors import require
from eigenlens.core.files import File, digest
from eigenlens.core.processes import ALONE, Process
from eigenlens.core.progress import progress
from eigenlens.core.records import SIDES, Item, Side
from eigenlens.core.settings import Configurable, distrusted, instantiate, overridden
from eigenlens.models.inputs import Collator, Inputs, Pictures, Texts, as_items
from eigenlens.models.saving import SavedModel

Parts = Mapping[str, Tokens]
"""The output of each tower that reads a side, by the name that ``towers`` gives it."""


class Retriever(Configurable, nn.Module, ABC):
    """Embeds queries and targets with a backbone's towers, and scores them. It needs no Trainer.

    A kind of retriever fills in :meth:`towers`, :meth:`embed_queries` and :meth:`embed_targets`, and
    :meth:`score` unless that is the dot product.

    Example:
        >>> model = DualEncoder(OpenClip())
        >>> model.encode_queries(text=["a red shoe"]) @ model.encode_targets(image=["1.jpg", "2.jpg"]).T
    """

    fusions: tuple[str, ...] = ("none",)
    """The kinds of backbone that it can use: see ``Backbone.fusion``."""
    chunk_size: int | None = None
    """The most rows to embed at once, if padding is costly or memory is short."""
    reads_taps = False

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        require(
            backbone.fusion in self.fusions,
            f"A {type(self).__name__} cannot use {type(backbone).__name__}. Choose a dual encoder.",
        )
        require(
            self.reads_taps or not backbone.taps, f"A {type(self).__name__} reads no taps. Set them to null."
        )
        self.backbone, self.width = backbone, backbone.width
        self.temperature = backbone.temperature
        """The τ that it was trained with. No ranking depends on it."""
        self.precision = torch.float32

    @abstractmethod
    def towers(self, side: Side) -> Mapping[str, Tower]:
        """The towers that read one side, by the field of an item that each reads."""

    @abstractmethod
    def embed_queries(self, parts: Parts) -> Embeddings: ...

    @abstractmethod
    def embed_targets(self, parts: Parts) -> Embeddings: ...

    def score(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        """The similarity of every query to every target. Autocast is off."""
        return queries.vectors @ targets.vectors.T

    def own_scores(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        """The score of each query with the target in the same row."""
        return self.score(queries, targets).diagonal()

    def train_scores(
        self, queries: Embeddings, targets: Embeddings, positive: Tensor, process: Process = ALONE
    ) -> Tensor:
        """The scores that the losses see. Every process has the whole batch, and they may share the work."""
        return self.score(queries, targets)

    def rank_scores(self, asked: Embeddings, gallery: Embeddings, reverse: bool = False) -> Tensor:
        """The scores by which ``gallery`` is ranked. With ``reverse``, the gallery holds the queries."""
        return self.score(gallery, asked).T if reverse else self.score(asked, gallery)

    def calibrate(self, items: Callable[[Side], Sequence[Item]]) -> None:
        """Called before training, to take any statistics of the data. ``items`` gives a sample of a side."""

    def offers(self) -> set[str]:
        """What loss plugins may ask of it, besides what they may ask of any retriever."""
        return {"scores_from_vectors"}

    def protocol(self) -> dict[str, object]:
        """What about its scoring makes its figures incomparable with others."""
        return {}

    def gallery_item(self, image: str) -> Item:
        """A picture as a target."""
        return Item(image)

    def collator(self, side: Side) -> Collator:
        return Collator({name: tower.reader for name, tower in self.towers(side).items()})

    def forward(self, side: Side, inputs: Inputs) -> Embeddings:
        with self.autocast():
            parts = {name: tower(inputs[name]) for name, tower in self.towers(side).items()}
            return self.embed_queries(parts) if side == "query" else self.embed_targets(parts)

    def embed(
        self, side: Side, items: Sequence[Item], batch_size: int = 128, to_cpu: bool = False, bar: Any = None
    ) -> Embeddings:
        """Embed items for inference. ``bar`` counts them, if they are part of a longer job."""
        parts = (self(side, inputs) for inputs in self._batches(self.collator(side), items, batch_size, bar))
        with self.inferring():
            return Embeddings.cat([part.map(Tensor.cpu) if to_cpu else part for part in parts])

    def features(self, side: Side, items: Sequence[Item], field: str | None = None) -> Tensor:
        """What the backbone alone makes of some items, or of one field of them: unit vectors on the CPU."""
        return self.read(side, items, field, self.backbone.features)

    def read(
        self, side: Side, items: Sequence[Item], field: str | None, of: Callable[[Parts], Tensor]
    ) -> Tensor:
        """Any function of the towers' outputs, on the CPU."""
        towers = {name: tower for name, tower in self.towers(side).items() if field in (name, None)}
        batches = self._batches(Collator({name: tower.reader for name, tower in towers.items()}), items, 128)
        parts = ({name: tower(inputs[name]) for name, tower in towers.items()} for inputs in batches)
        with self.inferring(), self.autocast():
            return torch.cat([of(part).cpu() for part in parts])

    def _batches(
        self, collate: Collator, items: Sequence[Item], size: int, bar: Any = None
    ) -> Iterator[Inputs]:
        size = min(size, self.chunk_size or size)
        with progress(None, "Embedding", len(items), "items") if bar is None else nullcontext(bar) as counter:
            for start in range(0, len(items), size):
                yield to_device(collate(some := items[start : start + size]), self.device)
                counter.update(len(some))

    def encode_queries(
        self, text: Texts = None, image: Pictures = None, sketch: Pictures = None
    ) -> np.ndarray:
        """The unit vectors (N, width) of some queries, as float32.

        Each argument is a list, or one value for all the queries. A picture is a path, bytes or a PIL image.
        """
        return self._encode(*self.queries(text, image, sketch))

    def encode_targets(self, image: Pictures = None, text: Texts = None) -> np.ndarray:
        """The unit vectors (N, width) of what queries retrieve. Only an MMEB model's targets have texts."""
        return self._encode("target", self._targets(image, text))

    def queries(
        self, text: Texts = None, image: Pictures = None, sketch: Pictures = None
    ) -> tuple[Side, list[Item]]:
        """Some queries as items, and the side that embeds them: a photo alone is compared as a target."""
        if (
            image is not None
            and text is None
            and sketch is None
            and self.towers("query") != self.towers("target")
        ):
            return "target", self._targets(image, None)
        return "query", self._items("query", text=text, image=image, sketch=sketch)

    def _targets(self, image: Pictures, text: Texts) -> list[Item]:
        items = self._items("target", text=text, image=image)
        return [self.gallery_item(item.image) if item.image and text is None else item for item in items]

    def _items(self, side: Side, **parts: Any) -> list[Item]:
        given, collator = (
            sorted(name for name, value in parts.items() if value is not None),
            self.collator(side),
        )
        require(
            collator.accepts(given),
            f"A {side} of this model has {collator.describe()}, "
            f"but this one has {' and '.join(given) or 'nothing'}.",
        )
        return as_items(**parts)

    def _encode(self, side: Side, items: list[Item]) -> np.ndarray:
        if not items:
            return np.empty((0, self.width), np.float32)
        return self.embed(side, items, 64, to_cpu=True).vectors.numpy()

    def fill_cache(self, side: Side, items: Callable[[], Iterable[Item]]) -> None:
        """Store the frozen features of some items, and read them from the cache from now on."""
        with self.autocast():
            for tower in self.towers(side).values():
                tower.fill_cache(items(), self.device, self.backbone.title)

    def open_cache(self, side: Side) -> None:
        """Read whatever frozen features the cache has, without adding any."""
        with self.autocast():
            for tower in self.towers(side).values():
                tower.open_cache(self.device, self.backbone.title)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def use_precision(self, dtype: torch.dtype) -> Self:
        """Multiply matrices in this type. Trained weights, embeddings and scores stay float32."""
        if dtype != self.precision:
            for tower in (tower for side in SIDES for tower in self.towers(side).values()):
                tower.reader.cache = None
        self.precision = dtype
        self.backbone.use_precision(dtype)
        return self

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    @contextmanager
    def inferring(self) -> Iterator[None]:
        """Evaluation mode, without gradients, and with the caller's autocast off."""
        if training := self.training:  # switching visits every layer, which would slow a search
            self.eval()
        try:
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            if training:
                self.train()

    def train(self, mode: bool = True) -> Self:
        """Frozen parts stay in evaluation mode, so that their output is the cached one.

        So does batch normalisation, or a row's embedding would depend on its chunk and its device.
        """
        super().train(mode)
        for part in self.children() if mode else ():
            _rest_frozen(part)
        return self

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def trained_state(self) -> dict[str, Tensor]:
        """The state without the frozen weights, which are loaded again by the backbone's name."""
        frozen = {name for name, x in self.named_parameters(remove_duplicate=False) if not x.requires_grad}
        return {name: value for name, value in self.state_dict().items() if name not in frozen}

    def frozen_digest(self) -> str:
        return digest([tower.frozen_digest for tower in self.modules() if isinstance(tower, Tower)])

    def saved(self) -> SavedModel:
        return SavedModel(self.settings(), self.trained_state(), self.frozen_digest(), self.temperature)

    def save(self, folder: File, overwrite: bool = False) -> None:
        """Write the settings and the trained weights to a folder that ``eigenlens.load`` opens."""
        self.saved().write(Path(folder), overwrite)

    @staticmethod
    def restore(
        saved: SavedModel, trust: bool = False, changes: Mapping[str, Any] | None = None, trained: bool = True
    ) -> Retriever:
        """A saved model, on the CPU. See ``eigenlens.load`` for the other arguments."""
        settings = saved.settings if trust else distrusted(saved.settings)
        with torch.random.fork_rng([]):
            model = instantiate(overridden(settings, changes or {}))
        model = getattr(model, "retriever", model)  # format 1 named the module, which may be the user's own
        require(isinstance(model, Retriever), "What was saved is not a retriever.")
        saved.require_fit(model.frozen_digest(), model.trained_state())
        model.load_state_dict(saved.state if trained else {}, strict=False)
        model.temperature = saved.temperature
        return model.eval()


def _rest_frozen(module: nn.Module) -> None:
    trained = [parameter.requires_grad for parameter in module.parameters()]
    if (trained and not any(trained)) or isinstance(module, nn.modules.batchnorm._BatchNorm):
        module.eval()
    else:
        for child in module.children():
            _rest_frozen(child)
