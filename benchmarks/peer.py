"""sentence-transformers as its manual uses it. It imports nothing of ours, so its start-up is its own."""

import json
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer

BATCH = 64


def embed(model: Any, inputs: list[str], bf16: bool, pictures: bool = False) -> np.ndarray:
    """A batch at a time, since thousands of large photos would not fit in memory."""
    batches = [inputs[at : at + BATCH] for at in range(0, len(inputs), BATCH)] if pictures else [inputs]
    opened = ([Image.open(path) for path in batch] if pictures else batch for batch in batches)
    with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16):
        return np.concatenate([model.encode(x, batch_size=BATCH, normalize_embeddings=True) for x in opened])


def rsum(model: Any, table: pd.DataFrame, bf16: bool) -> float:
    owners, paths = table.image.factorize()
    scores = embed(model, list(table.text), bf16) @ embed(model, list(paths), bf16, pictures=True).T
    right, total = owners[:, None] == np.arange(len(paths)), 0.0
    for found, wanted in ((scores, right), (scores.T, right.T)):
        best = np.where(wanted, found, -np.inf).max(axis=1, keepdims=True)
        ahead = ((found >= best) & ~wanted).sum(axis=1)
        total += sum(100 * (ahead < k).mean() for k in (1, 5, 10))
    return total


def train(model: Any, options: Namespace) -> None:
    """Writes when each step ended, and each score on val. Its clock stops while it scores."""
    import datasets
    from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from transformers import TrainerCallback

    record: dict[str, list[float]] = {"steps": [], "scores": [], "scored_at": [], "scoring": []}

    class Watch(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            record["steps"].append((start := time.time()) - sum(record["scoring"]))
            marks = np.linspace(0, state.max_steps, options.scores + 1)[1:].round()
            if state.global_step in marks:
                record["scores"].append(rsum(model, pd.read_csv(options.source / "val.csv"), options.bf16))
                record["scored_at"].append(record["steps"][-1])
                record["scoring"].append(time.time() - start)
                model.train()
            options.out.write_text(json.dumps(record))

    rows = pd.read_csv(options.source / "train.csv")[["text", "image"]]
    arguments = SentenceTransformerTrainingArguments(
        str(options.out.parent),
        num_train_epochs=options.epochs,
        per_device_train_batch_size=BATCH,
        learning_rate=options.lr,
        warmup_steps=0.1,
        bf16=options.bf16,
        use_cpu=not torch.cuda.is_available(),
        torch_compile=options.compile,
        dataloader_num_workers=8 * torch.cuda.is_available(),
        dataloader_drop_last=True,
        save_strategy="no",
        report_to="none",
    )
    both_ways: Any = {"directions": ("query_to_doc", "doc_to_query"), "partition_mode": "per_direction"}
    SentenceTransformerTrainer(
        model,
        arguments,
        datasets.Dataset.from_pandas(rows).cast_column("image", datasets.Image()),
        loss=MultipleNegativesRankingLoss(model, options.scale, **both_ways),
        callbacks=[Watch()],
    ).train()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["train", "encode"])
    parser.add_argument("model")
    parser.add_argument("source", type=Path, help="a folder with train.csv and val.csv, or with pictures")
    parser.add_argument("out", type=Path)
    parser.add_argument("--lr", type=float, default=1e-6)
    parser.add_argument("--scale", type=float, default=100, help="1 / τ. The default is CLIP's own")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--scores", type=int, default=0, help="how often to score val")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    model = SentenceTransformer(options.model)
    if options.work == "train":
        train(model, options)
    else:
        paths = sorted(map(str, options.source.iterdir()))
        np.save(options.out, embed(model, paths, options.bf16, pictures=True))


if __name__ == "__main__":
    main()
