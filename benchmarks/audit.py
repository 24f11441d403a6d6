"""The audit against injected noise: its estimates, its calibration, and its ranking beside two baselines."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import eigenlens
from eigenlens.datamodules import Flickr8k
from eigenlens.evaluation.detection import auc

NOISE = {"random": (0, 0.05, 0.2, 0.5, 0.8), "look_alike": (0.05, 0.2, 0.5), "shift": (0.2,)}


def datasets(data: Path) -> dict[str, dict[str, Any]]:
    """The arguments of ``eigenlens.audit``."""
    first = list(Flickr8k(data / "flickr8k").read_train())[::5]
    single = pd.DataFrame({"image": [x.target.image for x in first], "text": [x.query.text for x in first]})
    return {
        "Shoes": {"table": data / "shoes", "config": "shoes_rankvr"},
        "Colourways": {"table": data / "colourways"},
        "Flickr8k": {"table": data / "flickr8k", "config": "flickr8k_clip"},
        "Flickr8k, one caption": {"table": {"train": single}, "images": data / "flickr8k"},
    }


def lemon(images: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """LEMoN (Zhang et al., 2024) with its fixed settings, from each row's unit vectors."""
    own = 1 - (images * texts).sum(axis=1)

    def through(near: np.ndarray, other: np.ndarray) -> np.ndarray:
        terms = []
        for rows in np.array_split(np.arange(len(own)), 1 + len(own) // 1000):
            distances = 1 - near[rows] @ near.T
            distances[np.arange(len(rows)), rows] = np.inf
            neighbours = distances.argpartition(30, axis=1)[:, :30]
            weights = np.exp(-0.1 * np.take_along_axis(distances, neighbours, 1) - 5 * own[neighbours])
            terms.append((weights * (1 - np.einsum("nd,nkd->nk", other[rows], other[neighbours]))).mean(1))
        return np.concatenate(terms)

    return own + 5 * through(images, texts) + 5 * through(texts, images)


def baselines(rows: pd.DataFrame, folder: Path) -> dict[str, float]:
    model = eigenlens.load("ViT-B-32-quickgelu")
    for side in ("query", "target"):
        model.open_cache(side)
    images = model.encode_targets(image=[folder / name for name in rows.target])
    texts, wrong = model.encode_queries(text=rows.text), (rows.injected != "").to_numpy()
    return {"CLIP": auc(-(images * texts).sum(axis=1), wrong), "LEMoN": auc(lemon(images, texts), wrong)}


def measure(found: Any, clean: pd.DataFrame) -> dict[str, Any]:
    rows = found.rows
    wrong, sure = rows.get("injected", pd.Series("", rows.index)) != "", rows.probability > 0.9
    line = {
        "wrong": wrong.mean(),
        "estimate": found.wrong_share,
        "low": found.interval[0],
        "high": found.interval[1],
    }
    if not wrong.any():
        return line
    mended = rows[wrong & (rows.probability >= 0.5)]
    restored = [x.suggestion == clean.loc[x.row, x.injected] for x in mended.itertuples()]
    return line | {
        "AUC": auc(rows.suspicion.to_numpy(), wrong.to_numpy()),
        "above 0.9": sure.sum(),
        "of them spoilt": wrong[sure].mean(),
        "part named": (mended.field == mended.injected).mean(),
        "restored": np.mean(restored) if restored else np.nan,
        "in blocks": rows.findings.str.contains("shifted").mean(),
    }


def calibration(curves: dict[tuple[str, str], pd.DataFrame], path: Path) -> None:
    figure = Figure((9, 4.2), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), ("random", "look_alike"), strict=True):
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        for (name, _), rows in ((key, rows) for key, rows in curves.items() if key[1] == kind):
            bins = rows.assign(wrong=rows.injected != "").groupby(
                (rows.probability * 10).clip(upper=9).astype(int)
            )
            points = bins[["probability", "wrong"]].mean()[bins.size() >= 20]
            axes.plot(points.probability, points.wrong, marker="o", label=name)
        axes.set(title=f"20% {kind.replace('_', '-')} noise", xlabel="The audit's probability")
    figure.axes[0].set_ylabel("Share of those rows that were spoilt")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    parser.add_argument("data", type=Path, help="holds shoes/, colourways/ and flickr8k/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/calibration.png"))
    options, lines, curves = parser.parse_args(), [], {}
    for name, arguments in datasets(options.data.resolve()).items():
        for kind, ratio in ((kind, ratio) for kind, ratios in NOISE.items() for ratio in ratios):
            # A ratio too small to spoil a row still audits the training rows alone.
            noise = {"noise_kind": kind, "noise_ratio": ratio or 1e-9, "noise_seed": options.seed}
            with TemporaryDirectory() as out:
                found = eigenlens.audit(**arguments, data=noise, out=out)
            if not ratio:
                clean = found.rows.set_index("row")
            lines.append({"data": name, "noise": kind} | measure(found, clean))
            if ratio == 0.2:
                curves[name, kind] = found.rows
                lines[-1] |= baselines(found.rows, options.data / "flickr8k") if "Flickr" in name else {}
            print(lines[-1], flush=True)
    print(pd.DataFrame(lines).to_markdown(index=False, floatfmt=".3f"))
    calibration(curves, options.plot)


if __name__ == "__main__":
    main()
