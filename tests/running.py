"""Running shipped configs through the real entry point, on tiny backbones and data."""

import json
from itertools import count
from pathlib import Path

import pytest
import torch

from eigenlens.cli import main
from eigenlens.workflows.configs import find_config, read_config

STAND_INS = {"triplets": "scenes", "pairs": "scenes/pairs", "sketches": "scenes/sketches"}
MODULES = ["scenes_rankvr", "scenes_sagat", "scenes_taskformer", "scenes_fanoise"]
"""An experiment for each of the four."""
SMALLER = {
    "VLM": ["--model.backbone.image_size", 32, "--data.train_rows", 6, "--data.eval_rows", 3],
    "TASKFormer": [
        "--model.losses.caption.init_args.width",
        16,
        "--model.losses.caption.init_args.layers",
        1,
    ],
}


def results(folder):
    return json.loads((Path(folder) / "results.json").read_text())


def recalls(metrics):
    """Without mAP, MRR and nDCG."""
    return {name: value for name, value in metrics.items() if not name.endswith(("map", "mrr", "ndcg@10"))}


def checkpoint(folder):
    return torch.load(Path(folder) / "checkpoints" / "last.ckpt", weights_only=True)


def assert_same_weights(first, second, tolerance=0.0):
    one, other = checkpoint(first)["state_dict"], checkpoint(second)["state_dict"]
    assert one
    for name in [name for name in one if name.endswith("_extra_state")]:
        assert one.pop(name) == other.pop(name)
    torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def blank_report(folder, *_):
    (folder / "report.html").touch()


class Runner:
    """`notes` is what the last command wrote to standard error."""

    def __init__(self, backbones, data, capsys):
        self.backbones, self.data, self.capsys, self.numbers = backbones, data, capsys, count()

    def arguments(self, experiment, *flags, method=None, command="fit"):
        config = read_config(find_config(f"experiments/{experiment}.yaml"))
        module, backbone = (
            entry["class_path"].rpartition(".")[2]
            for entry in (config["model"], config["model"]["init_args"]["backbone"])
        )
        folder = Path(config["data"]["init_args"]["root"]).name
        arguments = [command, "--config", f"experiments/{experiment}.yaml"]
        arguments += ["--config", f"experiments/methods/{method}.yaml"] if method else []
        arguments += ["--model.backbone.name", self.backbones[backbone], *SMALLER.get(backbone, [])]
        arguments += SMALLER.get(module, []) if command == "fit" and not method else []
        arguments += ["--data.root", self.data / STAND_INS.get(folder, folder), "--data.batch_size", 16]
        arguments += ["--trainer.max_epochs", 2, "--trainer.precision", "32-true"]
        arguments += ["--choose", "false"]  # a tiny model's training would be dropped
        arguments += ["--trainer.accelerator", "cpu", "--trainer.enable_progress_bar", "false"]
        return [str(argument) for argument in [*arguments, "--trainer.log_every_n_steps", 1, *flags]]

    def __call__(self, *arguments):
        """Run a command and return what it printed."""
        self.capsys.readouterr()
        main([str(argument) for argument in arguments])
        printed, self.notes = self.capsys.readouterr()
        return printed

    def experiment(self, experiment, *flags, figures=False, **options):
        """Run an experiment in a new folder, and return that."""
        folder = Path(f"run{next(self.numbers)}")
        plain = [] if figures else ["--trainer.callbacks", "[]"]
        with pytest.MonkeyPatch.context() as patch:
            if not figures:  # drawing takes longer than the training
                patch.setattr("eigenlens.workflows.job.write_report", blank_report)
            self(*self.arguments(experiment, *plain, "--trainer.default_root_dir", folder, *flags, **options))
        return folder

    def fails(self, *arguments):
        """Run a command that must be refused in a few lines, and return the message."""
        with pytest.raises(SystemExit) as stop:
            self(*arguments)
        assert stop.value.code == 2
        message = self.capsys.readouterr().err
        assert "Traceback" not in message
        assert len(message.splitlines()) <= 10, message
        return message
