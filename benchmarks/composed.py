"""Composed retrieval on Colourways with frozen towers, against a loop that encodes at every step."""

from collections.abc import Iterator
from pathlib import Path

import open_clip
import pandas as pd
import torch
from PIL import Image
from torch.nn.functional import normalize

from benchmarks.measuring import (
    CLIP,
    DEVICE,
    Line,
    Measured,
    agree,
    alone,
    autocast,
    cold_cache,
    limit,
    new_folder,
    now,
    race,
)
from benchmarks.training import fit, plain_loss, plain_loss_flags
from eigenlens.core.records import Sample
from eigenlens.datamodules import Triplets
from eigenlens.models.heads import ResidualHead

TIMED_STEPS = 3


def composed(data: Path, scratch: Path) -> Iterator[Line]:
    rows = [
        (s.query.image, s.query.text, s.target.image) for s in Triplets(str(data / "colourways")).read_train()
    ]
    root = new_folder(scratch)
    pd.DataFrame(rows, columns=["reference", "text", "target"]).to_csv(root / "train.csv", index=False)
    flags = ["--data.root", root, "--model.backbone.fit", "crop", "--model.backbone.taps", "null"]
    cold_cache(scratch)
    ours = alone(fit, scratch, "triplets", [*flags, *plain_loss_flags()])
    steps = len(ours.result.batches)
    theirs = alone(_encoding_loop, ours.result.batches[: 1 + TIMED_STEPS])
    yield race(
        "Composed retrieval on Colourways, frozen towers, 15 epochs, cold cache",
        f"a plain loop; {TIMED_STEPS} of its {steps} steps were timed",
        ours,
        theirs._replace(seconds=theirs.seconds * steps / TIMED_STEPS),
        agree("the first loss", ours.result.losses[0], theirs.result, 0.02),
    )
    infonce, rankvr, plus = (
        alone(
            fit,
            scratch,
            "triplets",
            [*flags, "--config", f"experiments/methods/{name}.yaml", "--trainer.max_epochs", 4],
        ).result.step_seconds
        for name in ("infonce", "rankvr", "rankvr_plus")
    )
    for name, step in (("RankVR", rankvr), ("RankVR+", plus)):
        measured = f"{Measured(step)} against {Measured(infonce)}: **{step / infonce:.2f}×** the time"
        yield limit(f"A {name} step against an InfoNCE step, cached features, B = 128", measured)


def _encoding_loop(batches: list[list[Sample]]) -> Measured:
    """The first step is a warm-up. Its loss is the result."""
    model, _, preprocess = open_clip.create_model_and_transforms(CLIP, "openai", device=DEVICE)
    tokenizer = open_clip.get_tokenizer(CLIP)
    heads = torch.nn.ModuleList([ResidualHead(512, 512, 0.1), ResidualHead(512, 512, 0.1, inputs=2)]).to(
        DEVICE
    )
    optimizer, losses, times = torch.optim.AdamW(heads.parameters(), 1e-3), [], []
    for batch in batches:
        paths = [sample.query.image for sample in batch] + [sample.target.image for sample in batch]
        pixels = torch.stack([preprocess(Image.open(str(path))) for path in paths]).to(DEVICE)
        with autocast():
            with torch.no_grad():
                images = torch.cat([model.encode_image(part) for part in pixels.split(32)])
                texts = model.encode_text(tokenizer([sample.query.text for sample in batch]).to(DEVICE))
            references, targets = heads[0](normalize(images.float(), dim=1)).chunk(2)
            queries = heads[1](references, normalize(texts.float(), dim=1))
        loss = plain_loss(queries @ targets.T / 0.07)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        times.append(now())
    return Measured(times[-1] - times[0], result=losses[0])
