"""A tiny random model of each VLM family, with its processor."""

import json
import shutil
from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

TEXT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"vocab_size": 300, "initializer_range": 0.2, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
VISION = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION |= {"image_size": 32, "patch_size": 8, "initializer_range": 0.2}


def tokenizer(*special):
    """One token to a byte. The first special token has id 1."""
    names = ["<pad>", *special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({name: number for number, name in enumerate(names)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        chat_template="U:{{ messages[0].content }} A:",
        extra_special_tokens=list(special),
    )


def smolvlm(full_size=False):
    """At full size it has SmolVLM-256M's layers, but for its small vocabulary."""
    words = tokenizer("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>")
    text, vision, factor = TEXT | {"model_type": "llama", "num_key_value_heads": 1}, VISION, 2
    if full_size:
        sizes = (
            "hidden_size",
            "intermediate_size",
            "num_hidden_layers",
            "num_attention_heads",
            "initializer_range",
        )
        text |= dict(zip(sizes, (576, 1536, 30, 9, 0.02), strict=True), num_key_value_heads=3)
        vision, factor = (
            dict(zip(sizes, (768, 3072, 12, 12, 0.02), strict=True), image_size=512, patch_size=16),
            4,
        )
    config = hf.Idefics3Config(
        vision_config=vision, text_config=text, scale_factor=factor, image_token_id=1, pad_token_id=0
    )
    size, tokens = (
        {"longest_edge": vision["image_size"]},
        (vision["image_size"] // vision["patch_size"] // factor) ** 2,
    )
    images = hf.Idefics3ImageProcessor(do_image_splitting=False, size=size, max_image_size=size)
    return hf.Idefics3ForConditionalGeneration(config), hf.Idefics3Processor(
        images, words, image_seq_len=tokens
    )


def qwen():
    words = tokenizer("<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>")
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = hf.Qwen2VLConfig(
        text_config=TEXT | {"num_key_value_heads": 1, "rope_parameters": rope},
        vision_config={
            "depth": 2,
            "embed_dim": 16,
            "hidden_size": 32,
            "num_heads": 2,
            "initializer_range": 0.2,
        },
        image_token_id=1,
        vision_start_token_id=2,
        vision_end_token_id=3,
        video_token_id=4,
    )
    images = hf.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 112**2})
    return hf.Qwen2VLForConditionalGeneration(config), hf.Qwen2VLProcessor(
        images, words, hf.Qwen2VLVideoProcessor()
    )


def llava():
    grids = [[32, 64], [64, 32]]
    config = hf.LlavaNextConfig(
        vision_config=VISION | {"model_type": "clip_vision_model"},
        text_config=TEXT | {"model_type": "mistral", "num_key_value_heads": 1},
        image_grid_pinpoints=grids,
        image_token_index=1,
    )
    images = hf.LlavaNextImageProcessor(
        size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}, image_grid_pinpoints=grids
    )
    options = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    return hf.LlavaNextForConditionalGeneration(config), hf.LlavaNextProcessor(
        images, tokenizer("<image>"), **options
    )


def phi(folder):
    """A model that brings its own code, with the interface that Phi-3.5-V's has."""
    from tests import tiny_phi

    tiny_phi.Model(tiny_phi.Config(**TEXT, num_key_value_heads=1)).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    shutil.copy(tiny_phi.__file__, folder / "own.py")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"auto_map": {"AutoImageProcessor": "own.Pictures"}})
    )


def save(family, folder: Path):
    torch.manual_seed(0)
    if family == "phi":
        phi(folder)
    else:
        for part in {"smolvlm": smolvlm, "qwen": qwen, "llava": llava}[family]():
            part.save_pretrained(folder)
    return str(folder)
