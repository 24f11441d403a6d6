"""Fine-tuning CLIP on Flickr8k, against ``open_clip_train`` on the very same batches."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch

from benchmarks.measuring import (
    CLIP,
    DEVICE,
    DTYPE,
    WEIGHTS,
    Line,
    Measured,
    agree,
    alone,
    cold_cache,
    new_folder,
    now,
    race,
)
from benchmarks.training import fit, plain_loss_flags
from eigenlens.core.records import Sample
from eigenlens.datamodules import Flickr8k

BATCH = 64
_MORE = 1 if DEVICE == "cpu" else 4


def both_towers(data: Path, scratch: Path) -> Iterator[Line]:
    """One caption to a picture, so that no batch repeats one."""
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")[::5][: 6 * BATCH * _MORE]
    yield _race(f"Fine-tune both CLIP towers, {len(pairs)} pairs", pairs, scratch, False)


def locked_image(data: Path, scratch: Path) -> Iterator[Line]:
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")[: 5 * BATCH * _MORE]
    yield _race(f"The image tower locked, {len(pairs)} pairs, 3 epochs, cold cache", pairs, scratch, True)


def _table(pairs: Sequence[Sample], scratch: Path) -> Path:
    path = new_folder(scratch) / "train.tsv"
    pd.DataFrame([(pair.target.image, pair.query.text) for pair in pairs], columns=["image", "text"]).to_csv(
        path, sep="\t", index=False
    )
    return path


def _race(work: str, pairs: list[Sample], scratch: Path, locked: bool) -> Line:
    cold_cache(scratch)
    flags: list[object] = ["--data.root", _table(pairs, scratch).parent, "--data.batch_size", BATCH]
    flags += ["--model.backbone.pretrained", WEIGHTS, "--model.backbone.preprocess", "openai"]
    flags += ["--model.recipe", "{backbone_lr: 1.0e-6, warmup_steps: 0, schedule: constant}"]
    flags += [
        "--model.temperature",
        0.01,
        *plain_loss_flags(symmetric=True),
        "--trainer.max_epochs",
        3 if locked else 1,
    ]
    ours = alone(
        fit, scratch, "pairs_finetune", [*flags, "--model.backbone.image_blocks", 0 if locked else "all"]
    )
    stream = _table([pair for batch in ours.result.batches for pair in batch], scratch)
    theirs = alone(_open_clip_train, stream, locked)
    same = agree("every step's loss", ours.result.losses, theirs.result, 0.05)
    return race(work, f"`open_clip_train{' --lock-image' * locked}`", ours, theirs, same)


def _open_clip_train(table: Path, locked: bool) -> Measured:
    """Its own ``main``, without shuffling or random crops. Only its training loop is timed."""
    main, train, data = (import_module(f"open_clip_train.{name}") for name in ("main", "train", "data"))
    create, make_step, epoch = (
        main.create_model_and_transforms,
        train._make_train_step_no_accum_no_scaler,
        main.train_one_epoch,
    )
    seconds, losses = [], []

    def without_crops(*arguments: Any, **options: Any) -> Any:
        model, _, plain = create(*arguments, **options)
        return model, plain, plain

    def in_order(dataset: Any, args: Any, is_train: bool, collate_fn: Any) -> Any:
        loader: Any = torch.utils.data.DataLoader(
            dataset, args.batch_size, num_workers=args.workers, collate_fn=collate_fn
        )
        loader.num_samples, loader.num_batches = len(dataset), len(loader)
        return data.DataInfo(loader)

    def recording(*arguments: Any) -> Any:
        step = make_step(*arguments)

        def recorded(batch: Any) -> Any:
            outcome = step(batch)
            losses.append(outcome[0]["loss"].detach())
            return outcome

        return recorded

    def timed(*arguments: Any, **options: Any) -> None:
        start = now()
        epoch(*arguments, **options)
        seconds.append(now() - start)

    arguments = (
        f"--model {CLIP} --pretrained {WEIGHTS} --dataset-type csv --csv-img-key image --csv-caption-key text"
    )
    arguments += (
        f" --batch-size {BATCH} --epochs 1 --lr 1e-6 --wd 0.05 --beta2 0.999 --eps 1e-8 --skip-scheduler"
    )
    arguments += f" --precision {'amp_bf16' if DTYPE else 'fp32'} --device {DEVICE}"
    arguments += f" --workers {1 if DEVICE == 'cpu' else 8}"
    arguments += " --save-frequency 0" + " --lock-image" * locked
    with (
        patch.multiple(main, create_model_and_transforms=without_crops, train_one_epoch=timed),
        patch.object(data, "create_map_loader", in_order),
        patch.object(train, "_make_train_step_no_accum_no_scaler", recording),
        patch.object(main, "save_checkpoint", lambda *_, **__: {}),
    ):
        main.main([*arguments.split(), "--train-data", str(table), "--logs", str(table.parent)])
    return Measured(sum(seconds), result=[float(loss) for loss in losses])
