"""open_clip's models and tokenizers in other libraries' forms."""

from pathlib import Path
from typing import Any

from PIL import Image
from tokenizers import normalizers
from torch import Tensor

from eigenlens.backbones import portable
from eigenlens.backbones.pixels import Pixels
from eigenlens.core.errors import require
from eigenlens.core.files import write_weights

_WHOLE = {
    "logit_scale": "logit_scale",
    "token_embedding.": "text_model.embeddings.token_embedding.",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "transformer.resblocks.": "text_model.encoder.layers.",
    "ln_final.": "text_model.final_layer_norm.",
    "text_projection": "text_projection.weight",
    "visual.class_embedding": "vision_model.embeddings.class_embedding",
    "visual.conv1.": "vision_model.embeddings.patch_embedding.",
    "visual.positional_embedding": "vision_model.embeddings.position_embedding.weight",
    "visual.ln_pre.": "vision_model.pre_layrnorm.",
    "visual.transformer.resblocks.": "vision_model.encoder.layers.",
    "visual.ln_post.": "vision_model.post_layernorm.",
    "visual.proj": "visual_projection.weight",
}
_IN_BLOCKS = {".ln_": ".layer_norm", ".attn.": ".self_attn.", ".c_fc.": ".fc1.", ".c_proj.": ".fc2."}


def portable_tokenizer(tokenizer: Any, fixed: bool) -> portable.Portable:
    lower, spaces, underscores = normalizers.Lowercase(), portable.single_spaces(), portable.without("_", " ")
    cleaning = {
        "_clean_lower": [spaces, lower],
        "_clean_whitespace": [spaces],
        "_clean_whitespace_underscore": [underscores, spaces],
        "_clean_canonicalize": [underscores, portable.no_punctuation(), lower, spaces],
    }.get(getattr(tokenizer.clean_fn, "__name__", ""), [])
    if hasattr(tokenizer, "bpe_ranks"):
        ends = tokenizer.sot_token_id, tokenizer.eot_token_id
        plain = portable.from_clip(tokenizer.encoder, list(tokenizer.bpe_ranks), *ends)
    else:
        plain = portable.from_transformers(tokenizer.tokenizer)
    pad_id = tokenizer.pad_token_id or 0
    return portable.Portable(
        portable.prepared(plain, cleaning, tokenizer.context_length, pad_id, fixed), True
    )


def write_as_transformers(
    folder: Path, weights: dict[str, Tensor], visual: Any, text: Any, tokenizer: Any, pixels: Pixels
) -> None:
    """A plain CLIP, as ``CLIPModel`` and its processor load it."""
    import transformers as hf

    require(hasattr(tokenizer, "bpe_ranks"), "transformers' CLIP has another tokenizer than this model.")
    require(pixels.fit in ("crop", "squash"), f"transformers has no preprocessing like `fit: {pixels.fit}`.")
    side, patch = pixels.width_and_height[0], visual.patch_size[0]
    ends = {"bos_token_id": tokenizer.sot_token_id, "eos_token_id": tokenizer.eot_token_id}
    words = {"vocab_size": text.vocab_size, "max_position_embeddings": text.context_length, **ends}
    width = visual.proj.shape[1]
    config = hf.CLIPConfig(
        text_config=_sizes(text, width) | words,
        vision_config=_sizes(visual, width) | {"image_size": side, "patch_size": patch},
        projection_dim=width,
        architectures=["CLIPModel"],
    )
    square = {"height": side, "width": side}
    processor = hf.CLIPImageProcessor(
        size={"shortest_edge": side} if pixels.fit == "crop" else square,
        crop_size=square,
        do_center_crop=pixels.fit == "crop",
        resample=Image.Resampling[pixels.interpolation.upper()].value,
        image_mean=list(pixels.mean),
        image_std=list(pixels.std),
    )
    special = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}
    vocabulary = {special.get(word, word): number for word, number in tokenizer.encoder.items()}
    words_of = hf.CLIPTokenizer(vocabulary, list(tokenizer.bpe_ranks), model_max_length=text.context_length)
    write_weights(folder / "model.safetensors", _renamed(weights))
    for part in (config, processor, words_of):
        part.save_pretrained(folder)


def _sizes(tower: Any, width: int) -> dict[str, Any]:
    blocks = tower.transformer.resblocks
    mlp = blocks[0].mlp
    return {
        "hidden_size": mlp.c_fc.in_features,
        "intermediate_size": mlp.c_fc.out_features,
        "num_hidden_layers": len(blocks),
        "num_attention_heads": blocks[0].attn.num_heads,
        "hidden_act": "quick_gelu" if type(mlp.gelu).__name__ == "QuickGELU" else "gelu",
        "layer_norm_eps": blocks[0].ln_1.eps,
        "projection_dim": width,
    }


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed: dict[str, Tensor] = {}
    for name, weight in weights.items():
        start = next((start for start in _WHOLE if name.startswith(start)), "")
        require(start, f"transformers' CLIP has no place for this model's {name}.")
        new = _WHOLE[start] + name.removeprefix(start)
        for theirs, ours in _IN_BLOCKS.items():
            new = new.replace(theirs, ours)
        if "in_proj_" in new:
            renamed |= {
                new.replace("in_proj_", f"{x}_proj."): part
                for x, part in zip("qkv", weight.chunk(3), strict=True)
            }
        else:
            renamed[new] = weight.T if new.endswith("projection.weight") else weight
    return renamed
