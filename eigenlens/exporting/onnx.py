"""A retriever as two ONNX graphs, with all that running them without torch needs."""

import logging
import shutil
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from eigenlens.backbones import PictureReader
from eigenlens.backbones.readers import LONGEST_TEXT
from eigenlens.core import imaging
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import InputError, cause_of, extra, require
from eigenlens.core.files import write_json, write_text
from eigenlens.core.records import SIDES, Item, Side
from eigenlens.exporting.checking import Probes
from eigenlens.models import Retriever

REQUIREMENTS = ("ftfy", "numpy", "onnxruntime", "pillow", "pillow-heif", "tokenizers")
_RUN = """
import json, sys, numpy, encode
probes = json.load(sys.stdin)
query, target = encode.encode_queries(**probes["query"]), encode.encode_targets(**probes["target"])
numpy.savez(sys.argv[1], query=query, target=target)
"""


class _Graph(nn.Module):
    """One side of a retriever as a function of plain tensors, which are named as ``encode.py`` has them."""

    def __init__(self, model: Retriever, side: Side) -> None:
        super().__init__()
        self.model, self.side = model, side

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        parts = {}
        for name, tower in self.model.towers(self.side).items():
            values = inputs[name] if name == "text" else inputs[name].permute(0, 3, 1, 2)
            raw = Tokens.of(values)
            raw = tower.reader.normalize(raw._replace(lengths=inputs.get(f"{name}_length", raw.lengths)))
            found = tower.top(raw if tower.settings is None else tower.stem(raw))
            if tower.reader.is_optional:
                found = found._replace(lengths=found.lengths * inputs[f"has_{name}"])
            parts[name] = found
        output = self.model.embed_queries(parts) if self.side == "query" else self.model.embed_targets(parts)
        return output.extras.get("tokens", output.vectors)

    def example(self, items: list[Item]) -> dict[str, Tensor]:
        inputs: dict[str, Tensor] = {}
        for name, tower in self.model.towers(self.side).items():
            raw = tower.reader.preprocess([tower.reader.value(item) for item in items])
            if name == "text":
                inputs |= {"text": raw.values.contiguous(), "text_length": raw.lengths}
            else:
                inputs[name] = raw.values.permute(0, 2, 3, 1).contiguous()
            if tower.reader.is_optional:
                inputs[f"has_{name}"] = torch.ones(len(items), dtype=torch.bool)
        return inputs


def write_onnx(model: Retriever, folder: Path, probes: Probes, int8: bool) -> None:
    with extra("onnx"):
        import onnxscript  # noqa: F401
        from onnxruntime import quantization  # noqa: F401

    pixels = model.backbone.pixels
    require(
        not model.protocol(), "SA-GAT scores each pair by a graph of its own, so it is no pair of encoders."
    )
    require(
        pixels and type(model.backbone.image.reader) is PictureReader,
        "ONNX needs pictures of one size, which VLMs, NaFlex and region features do not take.",
    )
    assert pixels is not None
    portable = model.backbone.portable_tokenizer()
    write_text(folder / "tokenizer.json", portable.tokenizer.to_str())
    fields = {side: {name: x.reader.is_optional for name, x in model.towers(side).items()} for side in SIDES}
    text = {"fix_text": portable.fix_text, "plain_special_tokens": portable.plain_special_tokens}
    picture = {"shape": pixels.shape(), "least_side": pixels.least_side}
    write_json(folder / "preprocessing.json", fields | text | {"longest_text": LONGEST_TEXT} | picture)
    majors = {name: int(version(name).split(".")[0]) for name in REQUIREMENTS}  # those that were checked
    write_text(folder / "requirements.txt", "".join(f"{x}>={n},<{n + 1}\n" for x, n in majors.items()))
    for script in (Path(__file__).with_name("encode.py"), Path(imaging.__file__)):
        shutil.copyfile(script, folder / script.name)
    fixed = bool((portable.tokenizer.padding or {}).get("length"))
    for side in SIDES:
        _write_graph(_Graph(model, side).eval(), probes.items(side)[:3], fixed, folder / f"{side}.onnx")
        if int8:
            _quantize(folder / f"{side}.onnx")


def _write_graph(graph: _Graph, items: list[Item], fixed_length: bool, path: Path) -> None:
    inputs, free = graph.example(items), torch.export.Dim.DYNAMIC
    shapes = {name: {0: free} | ({1: free} if name == "text" and not fixed_length else {}) for name in inputs}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                graph,
                (inputs, {}),
                input_names=list(inputs),
                output_names=["vectors"],
                dynamic_shapes=(shapes,),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"torch cannot turn this model into ONNX: {cause_of(error.__cause__ or error)}"
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path)


def _quantize(path: Path) -> None:
    """The matrix products, but not those that narrow: their inputs have outliers that 8 bits cannot hold."""
    import onnx
    from onnxruntime import quantization

    graph = onnx.load(path, load_external_data=False).graph
    shapes, kept = {weight.name: tuple(weight.dims) for weight in graph.initializer}, []
    for node in graph.node:
        if node.op_type in ("MatMul", "Gemm") and len(shape := shapes.get(node.input[1], ())) == 2:
            inputs, outputs = (
                shape[::-1] if any(x.name == "transB" and x.i for x in node.attribute) else shape
            )
            kept += [node.name, f"{node.name}_MatMul"] * (inputs > outputs)  # a Gemm is renamed on the way
    with TemporaryDirectory(dir=path.parent) as scratch:
        logging.disable(logging.WARNING)  # it advises a pass that the exporter has made already
        try:
            quantization.quantize_dynamic(
                path,
                Path(scratch, path.name),
                ["MatMul"],
                per_channel=True,
                reduce_range=True,  # a CPU without VNNI adds products in 16 bits, which full weights overflow
                nodes_to_exclude=kept,
            )
        finally:
            logging.disable(logging.NOTSET)
        path.with_suffix(".onnx.data").unlink(missing_ok=True)
        shutil.move(Path(scratch, path.name), path)


def run_onnx(folder: Path, probes: Probes) -> dict[str, np.ndarray]:
    """The probes' vectors by the exported script itself, in a process of its own."""
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-B", "-c", _RUN, str(out := Path(scratch, "vectors.npz"))]
        done = subprocess.run(command, input=probes.as_json(), cwd=folder, capture_output=True, text=True)
        require(not done.returncode, f"The export does not run: {done.stderr.strip().rpartition(chr(10))[2]}")
        with np.load(out) as found:
            return dict(found)
