"""Fine-tuning CLIP on Flickr8k, against ``open_clip_train`` and sentence-transformers."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import (
    CLIP,
    DEVICE,
    PRECISION,
    WEIGHTS,
    Line,
    Measured,
    agree,
    alone,
    cold_cache,
    now,
    race,
    typical,
)
from benchmarks.training import Trace, fit, median_step, plain_loss_flags
from benchmarks.waiting import PEER, frame, peer_model, tables, train_peer
from eigenlens.backbones import OpenClip
from eigenlens.core.hardware import DTYPES
from eigenlens.core.records import SIDES, Sample
from eigenlens.datamodules import Flickr8k
from eigenlens.models import DualEncoder

BATCH = 64
_MORE = 1 if DEVICE == "cpu" else 4


def locked_image(data: Path, scratch: Path) -> Iterator[Line]:
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")[: 5 * BATCH * _MORE]
    ours, stream = _ours(
        pairs, scratch, PRECISION, "--trainer.max_epochs", 3, "--model.backbone.image_blocks", 0
    )
    theirs = alone(_open_clip_train, stream, PRECISION, "--lock-image")
    same = agree("every step's loss", ours.result.losses, theirs.result.losses, 0.05)
    work = f"The image tower locked, {len(pairs)} pairs, 3 epochs, cold cache"
    yield race(work, "`open_clip_train --lock-image`", ours, theirs, same)


def full_step(data: Path, scratch: Path) -> Iterator[Line]:
    """The median step. One caption to a picture, so that no batch repeats one."""
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")[::5][: 6 * BATCH * _MORE]
    model = peer_model(scratch)
    for precision in dict.fromkeys([PRECISION, *["32-true"] * (DEVICE == "cpu")]):
        ours, stream = _ours(pairs, scratch, precision, "--trainer.max_epochs", 1)
        peers = {}
        for compiled in (False, True):
            theirs = alone(_open_clip_train, stream, precision, *["--torchcompile"] * compiled).result
            agree("every step's loss", ours.result.losses, theirs.losses, 0.05)
            flags = ["--bf16"] * (precision != "32-true") + ["--compile"] * compiled
            ends = train_peer(model, stream.parent, *flags).result["steps"]
            peers[f"`open_clip_train`{', compiled' * compiled}"] = Measured(theirs.step_seconds)
            peers[f"{PEER}{', compiled' * compiled}"] = Measured(median_step(ends))
        step, gain = Measured(ours.result.step_seconds), min(x.seconds for x in peers.values())
        peak = alone(_seconds_at_peak, ours.result.batches[-1], precision).seconds
        yield {
            f"A step of both towers, {BATCH} pairs": str(DTYPES[precision]).removeprefix("torch."),
            "Ours": str(step),
            **{name: str(peers[name]) for name in sorted(peers)},
            "Speed-up on the fastest": f"**{gain / step.seconds:.2f}×**",
            "Our share of the matrix peak": f"{peak / step.seconds:.0%}",
        }


def _seconds_at_peak(batch: list[Sample], precision: str) -> Measured:
    """What our step's multiplications would take at the best rate of one large matrix product."""
    model = DualEncoder(OpenClip(CLIP, WEIGHTS, "all", "all", preprocess="openai"))
    sides = {side: model.collator(side)([getattr(pair, side) for pair in batch]) for side in SIDES}
    with FlopCounterMode(display=False) as counter:
        torch.stack([model(side, inputs).vectors.sum() for side, inputs in sides.items()]).sum().backward()
    rates = []
    for size in (1024, 2048, 4096) if DEVICE == "cpu" else (8192,):
        x = torch.randn(size, size, dtype=DTYPES[precision], device=DEVICE)
        rates += [2 * size**3 / typical(partial(torch.mm, x, y), 5).seconds for y in (x, x.T)]
    return Measured(counter.get_total_flops() / max(rates))


def _table(pairs: Sequence[Sample], scratch: Path) -> Path:
    return tables(scratch, train=frame(pairs)) / "train.csv"


def _ours(pairs: list[Sample], scratch: Path, precision: str, *more: object) -> tuple[Measured, Path]:
    """Also a table of the batches that it saw."""
    cold_cache(scratch)
    flags: list[object] = ["--data.root", _table(pairs, scratch).parent, "--data.batch_size", BATCH]
    flags += ["--model.backbone.pretrained", WEIGHTS, "--model.backbone.preprocess", "openai"]
    flags += ["--model.recipe", "{backbone_lr: 1.0e-6, warmup_steps: 0, schedule: constant}"]
    flags += ["--model.temperature", 0.01, *plain_loss_flags(symmetric=True)]
    ours = alone(fit, scratch, "pairs_finetune", [*flags, "--trainer.precision", precision, *more])
    return ours, _table([pair for batch in ours.result.batches for pair in batch], scratch)


def _open_clip_train(table: Path, precision: str, *flags: str) -> Measured:
    """Its own ``main``, without shuffling or random crops. Only its training loop is timed."""
    main, train, data = (import_module(f"open_clip_train.{name}") for name in ("main", "train", "data"))
    create, make_step, epoch = (
        main.create_model_and_transforms,
        train._make_train_step_no_accum_no_scaler,
        main.train_one_epoch,
    )
    seconds, losses, ends = [], [], []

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
            ends.append(now())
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
    arguments += f" --precision {'fp32' if precision == '32-true' else 'amp_bf16'} --device {DEVICE}"
    arguments += f" --workers {1 if DEVICE == 'cpu' else 8}"
    arguments += " --save-frequency 0 --csv-separator ,"
    with (
        patch.multiple(main, create_model_and_transforms=without_crops, train_one_epoch=timed),
        patch.object(data, "create_map_loader", in_order),
        patch.object(train, "_make_train_step_no_accum_no_scaler", recording),
        patch.object(main, "save_checkpoint", lambda *_, **__: {}),
    ):
        main.main([*arguments.split(), *flags, "--train-data", str(table), "--logs", str(table.parent)])
    return Measured(sum(seconds), result=Trace([], [float(loss) for loss in losses], median_step(ends)))
