"""A retriever on disk: ``eigenlens.json`` with its settings, beside ``trained.safetensors``."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from eigenlens.core.errors import InputError, cause_of, first_few, require
from eigenlens.core.files import read_json, require_format, tensor_digest, write_json, write_weights
from eigenlens.core.outputs import replacing
from eigenlens.core.settings import Settings

FORMAT = 1
SETTINGS, WEIGHTS = "eigenlens.json", "trained.safetensors"


class SavedModel(NamedTuple):
    """All that is needed to make a retriever again, as plain data."""

    settings: Settings
    state: dict[str, Tensor]
    """Without the frozen weights."""
    frozen_digest: str
    temperature: float

    def state_digest(self) -> str:
        return tensor_digest(self.state[name] for name in sorted(self.state))

    def header(self) -> Settings:
        """Everything but the state."""
        return {
            "settings": self.settings,
            "frozen_digest": self.frozen_digest,
            "temperature": self.temperature,
        }

    def write(self, folder: Path, overwrite: bool = False) -> None:
        with replacing([folder / WEIGHTS, folder / SETTINGS], overwrite):
            write_weights(folder / WEIGHTS, self.state)
            write_json(
                folder / SETTINGS, {"format": FORMAT, "state_digest": self.state_digest(), **self.header()}
            )

    @classmethod
    def read(cls, folder: Path) -> Self:
        content = read_json(folder / SETTINGS)
        require_format(content, FORMAT, folder / SETTINGS, "model")
        try:
            state = load_file(folder / WEIGHTS)
            saved = cls(content["settings"], state, content["frozen_digest"], content["temperature"])
            whole = saved.state_digest() == content["state_digest"]
        except (OSError, SafetensorError, KeyError) as error:
            raise InputError(f"The model in {folder} is damaged: {cause_of(error)}") from error
        require(whole, f"The model in {folder} is damaged: {WEIGHTS} is not the one saved with {SETTINGS}.")
        return saved

    def require_fit(self, frozen_digest: str, state: Mapping[str, Tensor]) -> None:
        """Refuse a model that has other frozen weights, or trained weights that were not saved."""
        require(
            frozen_digest == self.frozen_digest,
            "The model was trained on other frozen weights than the backbone has now. "
            "Point model.backbone at the weights that it was trained on.",
        )
        odd = [
            name for name, x in state.items() if name not in self.state or self.state[name].shape != x.shape
        ]
        require(not odd, f"With these settings the model has weights that were not saved:\n{first_few(odd)}")
