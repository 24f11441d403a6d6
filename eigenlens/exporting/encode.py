"""The exported model, without torch. To try it: python encode.py PHOTOS --text "a red shoe"."""

import html
import json
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ftfy
import imaging
import numpy as np
import onnxruntime
from PIL import Image
from tokenizers import Tokenizer

HERE = Path(__file__).parent
SETTINGS = json.loads((HERE / "preprocessing.json").read_text())
TOKENIZER = Tokenizer.from_file(str(HERE / "tokenizer.json"))
TOKENIZER.encode_special_tokens = SETTINGS["plain_special_tokens"]


def encode_queries(**parts: Sequence[str]) -> np.ndarray:
    """Unit vectors (N, D), from equally long lists named ``text``, ``image`` and ``sketch``."""
    return _run("query", parts)


def encode_targets(**parts: Sequence[str]) -> np.ndarray:
    """Unit vectors (N, D) of the files in ``image``; for BLIP-2 (N, tokens, D)."""
    return _run("target", parts)


def scores(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(queries, targets): the inner products. Of a target's tokens the best counts."""
    return (targets @ queries.T).reshape(len(targets), -1, len(queries)).max(axis=1).T


@cache
def _session(side: str) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(HERE / f"{side}.onnx")


def _run(side: str, parts: dict[str, Sequence[str]]) -> np.ndarray:
    fields, count = SETTINGS[side], len(next(iter(parts.values())))
    if (
        not {name for name, optional in fields.items() if not optional} - {"text"}
        <= set(parts)
        <= set(fields)
    ):
        raise ValueError(f"A {side} of this model has {' and '.join(fields)}.")
    inputs: dict[str, Any] = {}
    for name in fields:
        values = list(parts.get(name, [""] * count))
        if name == "text":
            found = TOKENIZER.encode_batch([_cleaned(text) for text in values])
            inputs |= {"text": [x.ids for x in found], "text_length": [sum(x.attention_mask) for x in found]}
        else:
            inputs[name] = [np.asarray(_picture(path, name == "sketch")) for path in values]
        inputs[f"has_{name}"] = (
            [imaging.has_ink(x) for x in inputs[name]] if name == "sketch" else list(map(bool, values))
        )
    session = _session(side)
    return session.run(None, {x.name: np.array(inputs[x.name]) for x in session.get_inputs()})[0]


def _cleaned(text: str) -> str:
    text = text.strip()[: SETTINGS["longest_text"]].encode(errors="replace").decode()
    return html.unescape(html.unescape(ftfy.fix_text(text))) if SETTINGS["fix_text"] else text


def _picture(path: str, is_sketch: bool) -> Image.Image:
    if path and is_sketch:
        return imaging.shaped(imaging.open_sketch(path), **SETTINGS["shape"] | {"fit": "pad"})
    image = (
        imaging.open_image(path, SETTINGS["least_side"]) if path else Image.new("RGB", (1, 1), imaging.WHITE)
    )
    return imaging.shaped(image, **SETTINGS["shape"])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder")
    for name in SETTINGS["query"]:
        parser.add_argument(f"--{name}", nargs=1)
    given = {name: value for name, value in vars(parser.parse_args()).items() if value}
    if not (paths := imaging.find_images(given.pop("photos"))) or not given:
        parser.error("name a folder with pictures, and give a query")
    targets = np.concatenate([encode_targets(image=paths[at : at + 32]) for at in range(0, len(paths), 32)])
    (found,) = scores(encode_queries(**given), targets)
    for at in np.argsort(-found, kind="stable")[:10]:
        print(f"{found[at]:7.4f}  {paths[at]}")


if __name__ == "__main__":
    main()
