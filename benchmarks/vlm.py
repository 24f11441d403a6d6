"""SmolVLM with LoRA and gradient caching, against a plain two-pass loop on transformers and peft."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.measuring import (
    DEVICE,
    DTYPE,
    VLM,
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
from eigenlens.core.records import IMAGE_MARK, Item, Sample
from eigenlens.datamodules import Flickr8k
from eigenlens.datamodules.mmeb_writer import write_dataset
from eigenlens.datamodules.scenes import write_scenes

BATCH, CHUNK = 16, 4


def lora_step(data: Path, scratch: Path) -> Iterator[Line]:
    """Every picture is new, so the cache saves nothing between steps."""
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")[::5][: 2 * BATCH]
    shown = f"{IMAGE_MARK}\nRepresent the given image.\n"
    rows = [
        (Item(text=f"Find an image of: {pair.query.text}\n"), [Item(pair.target.image, shown)])
        for pair in pairs
    ]
    write_dataset(root := new_folder(scratch), "Flickr8k", "retrieval", "train", rows)
    flags: list[object] = [
        "--data",
        "MMEB",
        "--data.root",
        root,
        "--data.batch_size",
        BATCH,
        *plain_loss_flags(),
    ]
    flags += [
        "--model.backbone.image_size",
        512,
        "--model.recipe.chunk_size",
        CHUNK,
        "--trainer.max_epochs",
        1,
    ]
    flags += ["--model.backbone.one_word", "false", "--model.temperature", 0.02, "--model.backbone.name", VLM]
    cold_cache(scratch)
    ours = alone(fit, scratch, "scenes_fanoise", flags)
    theirs = alone(_two_passes, ours.result.batches)
    same = agree("the first loss", ours.result.losses[0], theirs.result, 0.15)
    work = f"SmolVLM LoRA, gradient caching, 512 px, 2 steps of {BATCH}, cold cache"
    yield race(work, "a plain two-pass loop", ours, theirs, same)


def _two_passes(batches: list[list[Sample]]) -> Measured:
    import peft
    from transformers import AutoModel, AutoProcessor

    processor: Any = AutoProcessor.from_pretrained(VLM, do_image_splitting=False, size={"longest_edge": 512})
    processor.tokenizer.padding_side = "right"
    lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules=r"text_model.*_proj")
    model = peft.get_peft_model(AutoModel.from_pretrained(VLM, dtype=DTYPE or torch.float32), lora).to(DEVICE)
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-4)

    def prepare(items: Sequence[Item]) -> Any:
        images = [[Image.open(item.image)] for item in items if item.image] or None
        texts = [str(item.text).replace(IMAGE_MARK, "<image>") for item in items]
        return processor(text=texts, images=images, padding=True, return_tensors="pt").to(DEVICE)

    def embed(inputs: Any) -> Tensor:
        with autocast():
            states = model(**inputs, use_cache=False).last_hidden_state
        return normalize(
            states[torch.arange(len(states)), inputs.attention_mask.sum(dim=1) - 1].float(), dim=1
        )

    start, losses = now(), []
    for batch in batches:
        items = [sample.query for sample in batch] + [sample.target for sample in batch]
        chunks = [prepare(items[at : at + CHUNK]) for at in range(0, len(items), CHUNK)]
        with torch.no_grad():
            vectors = torch.cat([embed(chunk) for chunk in chunks]).requires_grad_()
        queries, targets = vectors.chunk(2)
        loss = plain_loss(queries @ targets.T / 0.02)
        optimizer.zero_grad()
        for chunk, slope in zip(chunks, torch.autograd.grad(loss, vectors)[0].split(CHUNK), strict=True):
            embed(chunk).backward(slope)
        optimizer.step()
        losses.append(loss.item())
    return Measured(now() - start, result=losses[0])


def large_batch(data: Path, scratch: Path) -> Iterator[Line]:
    write_scenes(root := new_folder(scratch), {"train": 22})
    flags = [
        "--data.root",
        root,
        "--trainer.max_steps",
        1,
        "--model.recipe.chunk_size",
        16,
        "--data.batch_size",
    ]
    small, large = (
        alone(fit, scratch, "scenes_fanoise", [*flags, size]).gigabytes or 0 for size in (64, 1024)
    )
    measured = f"{large:.2f} GB against {small:.2f} GB: **{large / small:.2f}×**"
    yield limit(
        "SmolVLM on Scenes with gradient caching: peak memory at batch 1,024 against 64",
        measured,
    )
