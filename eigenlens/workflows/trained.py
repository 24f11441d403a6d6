"""A run's trained model and its data, for use outside the Trainer's loops."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning import Trainer

from eigenlens.core.errors import require
from eigenlens.core.files import digest, tensor_digest
from eigenlens.datamodules import RetrievalData
from eigenlens.lightning_modules import RetrievalModule
from eigenlens.workflows.configs import layer, read_checkpoint, read_stored
from eigenlens.workflows.hardware import choose_precision
from eigenlens.workflows.parsing import Parser, prepare_parsing
from eigenlens.workflows.runs import RunFolder, flatten

_NOT_EMBEDDING = ("name", "pretrained", "trust_remote_code", "shortlist")


class Trained:
    """What a checkpoint describes. Each part is built when it is first used.

    Args:
        run: A run folder, or a checkpoint.
        flags: Such as ``--data.root DIR``, ``--model.backbone.name FOLDER``, ``--trainer.precision 32``
            or ``--trust_checkpoint``.
    """

    def __init__(self, run: str | Path, flags: Sequence[str] = ()) -> None:
        self.checkpoint = (Path(run) if Path(run).is_file() else RunFolder(Path(run)).checkpoint).resolve()
        require(
            self.checkpoint.exists(), f"{run} has no checkpoints/last.ckpt. Name the folder of a trained run."
        )
        prepare_parsing()
        self._parser = parser = Parser(parser_mode="omegaconf+")
        parser.add_argument("--config", action="config")
        parser.add_argument("--experiment")
        parser.add_argument("--seed_everything")
        parser.add_argument("--trainer.precision", type=str)
        parser.add_argument("--trainer.accelerator", default="auto")
        parser.add_subclass_arguments(RetrievalModule, "model")
        parser.add_subclass_arguments(RetrievalData, "data")
        self._options = parser.parse_args(layer("test", ["--ckpt_path", str(self.checkpoint), *flags])[0][1:])

    @cached_property
    def data(self) -> RetrievalData:
        return self._parser.build(self._options, "data")

    @cached_property
    def model(self) -> RetrievalModule:
        """With the checkpoint's weights, on its device, in evaluation mode."""
        model, asked = self._parser.build(self._options, "model"), self._options.trainer
        checkpoint = read_checkpoint(self.checkpoint)
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
        precision: Any = choose_precision(asked.precision, asked.accelerator)
        model.trainer = Trainer(accelerator=asked.accelerator, devices=1, precision=precision, barebones=True)
        model.setup("predict")
        return model.to(model.trainer.strategy.root_device).eval()

    @cached_property
    def identity(self) -> str:
        """Changes with anything that changes an embedding, but not with where the files are."""
        settings = flatten(self._options.model.as_dict())
        kept = {key: value for key, value in settings if key.rpartition(".")[2] not in _NOT_EMBEDDING}
        given = dict(flatten(read_stored(self.checkpoint).config["model"]))
        # Settings that the checkpoint does not know are left out, so that a later release can add some.
        kept = {key: value for key, value in kept.items() if key in given}
        return digest(
            kept, self.model.frozen_digest(), tensor_digest(self.model.trained_parameters().values())
        )
