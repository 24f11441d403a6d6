"""A trained model for another library, with a model card, and only if it passes a check."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from eigenlens import __version__
from eigenlens.core.errors import require
from eigenlens.core.files import File, read_json, write_text
from eigenlens.core.outputs import replacing
from eigenlens.core.progress import note
from eigenlens.core.records import SIDES
from eigenlens.exporting.checking import Probes, agreement
from eigenlens.exporting.onnx import run_onnx, write_onnx
from eigenlens.models import Retriever
from eigenlens.reports.gains import gains, start_of
from eigenlens.reports.pages import templates
from eigenlens.storage import load

FORMATS = ("open_clip", "transformers", "peft", "onnx")
_FILE_SUFFIXES = (".onnx", ".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".npy", ".parquet", ".zip")
_KEPT_SETTINGS = ("decode", "image_size", "text_length", "one_word", "trust_remote_code")
"""A backbone's settings that its library's files have no place for."""


def export_model(
    run: File,
    out: File,
    overwrite: bool = False,
    format: str | None = None,
    int8: bool = False,
    **options: Any,
) -> list[Path]:
    """Write a model as a folder that needs no eigenlens, and return the files.

    Args:
        run: What ``eigenlens.load`` takes.
        out: The folder.
        overwrite: Replace files there that are not an earlier export's.
        format: ``open_clip``, ``transformers``, ``peft`` or ``onnx``. By default the backbone's own.
        int8: For ONNX, quantise the weights.
        **options: Those of ``eigenlens.load``.
    """
    out = Path(out)
    require(format in (None, *FORMATS), f"The formats are {', '.join(FORMATS)}, not {format}.")
    require(format == "onnx" or not int8, "Only ONNX is quantised. Add --format onnx.")
    require(
        out.suffix.lower() not in _FILE_SUFFIXES and not out.is_file(),
        f"A model is exported as a folder, in any --format, but {out} names a file.",
    )
    exact: dict[str, Any] = {"device": "cpu", "precision": 32}
    model = load(run, **options | exact)
    format = format or next(iter(model.backbone.formats), "onnx")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.parent) as scratch, TemporaryDirectory() as pictures:
        folder, probes = Path(scratch).resolve(), Probes(model, Path(pictures))
        if format == "onnx":
            lowest = _as_onnx(model, folder, probes, int8)
        else:
            lowest = _as_backbone(model, folder, probes, format)
        _write_card(folder / "README.md", model, Path(run), format=format, int8=int8, lowest=lowest)
        moves = {out / path.name: path for path in sorted(folder.iterdir())}
        with replacing(list(moves), overwrite):
            out.mkdir(exist_ok=True)
            for target, path in moves.items():
                shutil.move(path, target)
    note(f"Checked: the export's vectors have a cosine of {lowest:.5f} or more with the model's.")
    return list(moves)


def _as_onnx(model: Retriever, folder: Path, probes: Probes, int8: bool) -> float:
    write_onnx(model, folder, probes, int8)
    own, found = [model.embed(side, probes.items(side)) for side in SIDES], run_onnx(folder, probes)
    expected = [x.extras.get("tokens", x.vectors).numpy() for x in own]
    return agreement(expected, [found[side] for side in SIDES], 0.9 if int8 else 0.9999)


def _as_backbone(model: Retriever, folder: Path, probes: Probes, format: str) -> float:
    backbone = model.backbone
    outside = sorted({name.partition(".")[0] for name in model.trained_parameters()} - {"backbone"})
    require(
        not outside,
        f"This run also trained {', '.join(outside)}, for which {format} has no place. "
        "Pass --format onnx, or train the backbone alone, as pairs_top and pairs_finetune do.",
    )
    require(
        format in backbone.formats,
        f"{format} has no model of this shape. Its formats: {', '.join([*backbone.formats, 'onnx'])}.",
    )
    backbone.export(folder, model.temperature, format)
    kept = {
        f"backbone.{name}": x
        for name, x in backbone.settings()["init_args"].items()
        if name in _KEPT_SETTINGS
    }
    again = load(folder, device="cpu", precision=32, changes=kept)

    def vectors(each: Retriever) -> list[np.ndarray]:
        asked = Probes(again, Path(probes.parts["target"]["image"][0]).parent)
        fields = {
            side: None if backbone.fusion == "joint" else next(iter(asked.parts[side])) for side in SIDES
        }
        return [each.features(side, asked.items(side), fields[side]).numpy() for side in SIDES]

    return agreement(vectors(model), vectors(again), 0.999)


def _write_card(path: Path, model: Retriever, run: Path, **about: Any) -> None:
    homes = (run, run.parent.parent) if run.name == "last.ckpt" else (run,)
    results: dict[str, Any] = next(
        (read_json(x / "results.json") for x in homes if (x / "results.json").is_file()), {}
    )
    card = (
        templates(autoescape=False)
        .get_template("model_card.md")
        .render(
            kind=type(model).__name__,
            base=model.backbone.title,
            fields={side: list(model.towers(side)) for side in SIDES},
            protocol=results.get("protocol", {}),
            start=start_of(results) if results else "",
            figures=[[gain.metric, *gain.cells()] for gain in gains(results)],
            version=__version__,
            **about,
        )
    )
    write_text(path, card)
