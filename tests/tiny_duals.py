"""A tiny random dual encoder of each kind that transformers has, with its processors."""

import torch
import transformers as hf
from tokenizers import processors

from tests.tiny_vlms import VISION, tokenizer

TEXT = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {
    "vocab_size": 300,
    "max_position_embeddings": 24,
    "pad_token_id": 0,
    "bos_token_id": 3,
    "eos_token_id": 1,
}


def save(kind, folder):
    torch.manual_seed(0)
    words, square = tokenizer("<end>", "<unk>", "<start>"), {"height": 32, "width": 32}
    template = "<start> $A <end>" if kind == "clip" else "$A <end>"
    words.backend_tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("<end>", 1), ("<start>", 3)]
    )
    if kind == "clip":
        model = hf.CLIPModel(hf.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=8))
        images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=square)
    elif kind == "siglip":
        model = hf.SiglipModel(hf.SiglipConfig(text_config=TEXT, vision_config=VISION))
        images = hf.SiglipImageProcessor(size=square)
    else:
        model = hf.Siglip2Model(
            hf.Siglip2Config(text_config=TEXT, vision_config=VISION | {"num_patches": 16})
        )
        images = hf.Siglip2ImageProcessor(patch_size=8, max_num_patches=16)
    for name, weight in model.named_parameters():
        if name.endswith(".bias"):  # zero by default, which would hide a mistake with them
            torch.nn.init.normal_(weight, std=0.05)
    for part in (model, images, words):
        part.save_pretrained(folder)
    return str(folder)
