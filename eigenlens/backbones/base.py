"""All that a retriever may ask of a pretrained model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from eigenlens.backbones.pixels import Pixels
from eigenlens.backbones.taps import TappedTower
from eigenlens.backbones.tower import Tower
from eigenlens.core.embeddings import Embeddings, Tokens
from eigenlens.core.errors import InputError
from eigenlens.core.settings import Configurable

if TYPE_CHECKING:
    from eigenlens.backbones.portable import Portable


class Composer(nn.Module, ABC):
    """Turns a reference image and an edit text into a query, and an image into a target.

    A target is one vector, or also has ``tokens`` (N, L, D), of which the best match counts.
    """

    @abstractmethod
    def query(self, image: Tokens, text: Tokens) -> Embeddings: ...

    @abstractmethod
    def target(self, image: Tokens) -> Embeddings: ...


class Backbone(Configurable, nn.Module, ABC):
    """A pretrained model as an image tower and a text tower.

    A subclass's constructor loads the model and passes its towers on. Its own arguments should be names and
    numbers, since a saved model is made again from them.

    Args:
        image: The image tower.
        text: The text tower.
        width: The length of the embeddings.
        temperature: The τ with which the model was trained, if it is known.
        has_tokens: Whether the towers give a feature for every patch and word, after the pooled one.
    """

    fusion: Literal["none", "composer", "joint"] = "none"
    """``none`` is a dual encoder, whose towers each give embeddings. Otherwise the towers' outputs only mean
    something to :attr:`composer`, or to :meth:`embed_jointly`."""
    composer: Composer
    formats: tuple[str, ...] = ()
    """The libraries that can load it once it is exported, with its own first."""

    @abstractmethod
    def __init__(
        self, image: Tower, text: Tower, width: int, temperature: float = 0.02, has_tokens: bool = False
    ) -> None:
        super().__init__()
        self.image, self.text = image, text
        self.width, self.temperature, self.has_tokens = width, temperature, has_tokens

    @property
    def title(self) -> str:
        """Its name, without any folders of this machine."""
        name = str(self._arguments.get("name", type(self).__name__))
        given = [name] if ":" in name else [name, str(self._arguments.get("pretrained") or "")]
        return " ".join(
            Path(x).name if Path(x.removeprefix("local-dir:")).exists() else x for x in given if x
        )

    @property
    def image_width(self) -> int:
        """The length of the image tower's features, where they are not embeddings yet."""
        return self.width

    @property
    def taps(self) -> tuple[int, int, int] | None:
        """The shape of each picture's ``Tokens.taps``: blocks, cells and width. None if it gives none."""
        return self.image.shape if isinstance(self.image, TappedTower) else None

    @property
    def pixels(self) -> Pixels | None:
        """The image tower's preprocessing, if it takes pictures of one size."""
        return getattr(self.image.reader, "pixels", None)

    def words(self, text: str) -> list[str]:
        """What each of the text tower's word features stands for, if it has tokens."""
        return []

    def embed_jointly(self, image: Tokens, text: Tokens) -> Tensor:
        """One unit vector for each row, which has a picture, a text or both."""
        raise NotImplementedError

    def features(self, parts: Mapping[str, Tokens]) -> Tensor:
        """One unit vector for each row from some towers' outputs, which are named by their fields."""
        if self.fusion == "joint":
            return self.embed_jointly(parts["image"], parts["text"])
        return normalize(
            torch.stack([part.pooled * part.present for part in parts.values()]).sum(dim=0), dim=-1
        )

    def use_precision(self, dtype: torch.dtype) -> None:
        """Called once it is known in which type matrices will be multiplied."""

    def export(self, folder: Path, temperature: float, format: str = "") -> None:
        """Write the weights in one of :attr:`formats`; by default the first."""
        raise NotImplementedError

    def portable_tokenizer(self) -> Portable:
        """For an ONNX export."""
        raise InputError(
            f"{type(self).__name__} has no tokenizer to export. Give it a portable_tokenizer method."
        )
