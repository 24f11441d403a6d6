"""A vision-language model as an embedder: a frozen, cached vision tower and a language model with LoRA."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from eigenlens.backbones.attention import register_with_transformers
from eigenlens.backbones.base import Backbone
from eigenlens.backbones.hub import load_model, loading, model_type
from eigenlens.backbones.lora import add_lora
from eigenlens.backbones.pixels import Decode, in_threads, open_for
from eigenlens.backbones.readers import Reader
from eigenlens.backbones.tower import Tower
from eigenlens.backbones.vlm.families import FAMILIES, Family, Phi3V
from eigenlens.backbones.vlm.prompts import SLOT, PromptReader
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import require
from eigenlens.core.files import read_json, write_weights
from eigenlens.core.pictures import identity
from eigenlens.core.records import IMAGE_MARK

_ADAPTER = "adapter_config.json"


class VLM(Backbone):
    """SmolVLM, Qwen2-VL, LLaVA-1.6 or Phi-3.5-V, without its language head.

    Args:
        name: A model on the Hugging Face hub, a folder saved by ``save_pretrained``, or a folder
            with a peft adapter, which is merged into its base model.
        image_size: Pictures are resized to about this many pixels a side; null for the model's own.
        text_length: Texts are cut to this many tokens. A picture's tokens come on top and are never cut.
        one_word: Ask for a one-word answer to each text, in the model's chat format, and pool where that
            answer would start. A small model then learns much sooner. The paper pools the text's own end.
        lora_rank: The rank of the adapters on the language model's linear layers.
        lora_alpha: Their output is scaled by ``lora_alpha / lora_rank``.
        lora_dropout: Their dropout.
        trust_remote_code: Run the code that comes with the model, which Phi-3.5-V needs.
        decode: ``reduced`` decodes large JPEGs at a fraction of their size; ``full`` never does.
        gradient_checkpointing: Keep only each layer's input for the backward pass, and run the layer again.
    """

    fusion, formats = "joint", ("peft",)

    def __init__(
        self,
        name: str = "HuggingFaceTB/SmolVLM-256M-Instruct",
        image_size: int | None = None,
        text_length: int = 256,
        one_word: bool = False,
        lora_rank: int = 8,
        lora_alpha: int = 16,
        lora_dropout: float = 0.0,
        trust_remote_code: bool = False,
        decode: Decode = "reduced",
        gradient_checkpointing: bool = False,
    ) -> None:
        require(min(lora_rank, text_length) >= 1, "lora_rank and text_length must be 1 or more.")
        core, family = _load(name, image_size, trust_remote_code is True)
        if family.language:
            language, vision = getattr(core, family.language), core
            delattr(core, family.language)
        else:
            language, vision = core, core.vision_embed_tokens
            core.vision_embed_tokens = None
        lora = add_lora(language, lora_rank, lora_alpha, lora_dropout)
        if gradient_checkpointing:
            checkpoint_layers(language.layers)
        width, tokenizer = language.get_input_embeddings().embedding_dim, family.tokenizer
        around = _one_word_turn(name, tokenizer) if one_word else None
        text = Tower(PromptReader(family.encode, tokenizer.added_tokens_decoder, text_length, around), None)
        text.model = language
        super().__init__(_VisionTower(vision, family, width, decode), text, width)
        self.name, self.family, self.lora = name, family, lora

    def use_precision(self, dtype: torch.dtype) -> None:
        """Frozen weights are held in that type: half the memory, and no cast at each use."""
        _ = self.image.frozen_digest, self.text.frozen_digest  # as loaded; the towers may share weights
        for weight in self.parameters():
            weight.data = weight.data if weight.requires_grad else weight.data.to(dtype)

    def embed_jointly(self, image: Tokens, text: Tokens) -> Tensor:
        """The unit final state (N, width) of each row's last token. Padding follows it, so it is unseen."""
        language: Any = self.text.model
        words, counts = text.values.shape[1], image.lengths[:, None]
        places = torch.arange(words + image.values.shape[1] - 1, device=counts.device)
        offsets = places - (text.values == SLOT).int().argmax(dim=1, keepdim=True).where(
            counts > 0, len(places)
        )
        sources = places.where(offsets < 0, places - counts + 1).clamp(max=words - 1)
        sources = (words + offsets).where((offsets >= 0) & (offsets < counts), sources)
        embedded = language.get_input_embeddings()(text.values.clamp(min=0))
        both = torch.cat([embedded, image.values[..., : self.width]], dim=1).float()
        rows = torch.arange(len(both), device=both.device)
        states = language(
            inputs_embeds=both[rows[:, None], sources],
            position_ids=self.family.positions(offsets, counts, image.values[..., self.width :]),
            use_cache=False,
        ).last_hidden_state
        return normalize(states[rows, text.lengths - 1 + (image.lengths - 1).clamp(min=0)].float(), dim=-1)

    def export(self, folder: Path, temperature: float, format: str = "") -> None:
        """An adapter for ``peft.PeftModel.from_pretrained`` on the whole original model."""
        prefix = f"model.{self.family.language}".rstrip(".")
        config, language = deepcopy(self.lora), self.text.get_submodule("model")
        config.base_model_name_or_path = self.name
        config.target_modules = rf"{prefix}\.layers\..*\.({'|'.join(sorted(config.target_modules or ()))})"
        config.save_pretrained(str(folder))
        weights = {
            f"base_model.model.{prefix}.{name.replace('.default.', '.')}": weight
            for name, weight in language.named_parameters()
            if weight.requires_grad
        }
        write_weights(folder / "adapter_model.safetensors", weights)


def checkpoint_layers(layers: Iterable[nn.Module]) -> None:
    """By torch alone, since a model that brings its own code need not support transformers' switch."""
    for layer in layers:
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)


class _PictureReader(Reader):
    part, is_optional = "image", True

    def __init__(self, family: Family, decode: Decode) -> None:
        self.family, self.decode = family, decode

    def preprocess(self, values: Sequence[str]) -> Tokens:
        """The processor's tensors, which are not one row to a picture. The lengths say which are given."""
        images = in_threads(
            lambda given: open_for(given, self.family.size, self.decode), [*filter(None, values)]
        )
        inputs: Any = self.family.preprocess(images) if images else {}
        return Tokens.of(inputs, torch.tensor([bool(value) for value in values]))

    def normalize(self, raw: Tokens) -> Tokens:
        inputs: Any = raw.values
        return raw._replace(
            values=inputs and inputs | {"pixel_values": self.family.normalize(inputs["pixel_values"])}
        )

    def identity(self, value: str) -> str:
        return value and identity(value)


class _VisionTower(Tower):
    def __init__(self, model: Any, family: Family, width: int, decode: Decode) -> None:
        super().__init__(_PictureReader(family, decode), (family.size, family.processor.to_dict(), decode))
        self.model, self.family, self.width = model, family, width

    def stem(self, raw: Tokens) -> Tokens:
        inputs: Any = raw.values
        found = iter(self.family.features(self.model, inputs) if inputs else ())
        absent = next(self.model.parameters()).new_zeros(1, self.width + self.family.notes)
        rows = [next(found).to(absent.dtype) if given else absent for given in raw.lengths.tolist()]
        lengths = torch.tensor([len(row) for row in rows], device=absent.device)
        return Tokens.of(pad_sequence(rows, batch_first=True), lengths)


def _one_word_turn(name: str, tokenizer: Any) -> tuple[str, str]:
    """What goes before a text, and after it."""
    require(tokenizer.chat_template, f"{name} has no chat template. Set the backbone's one_word to false.")
    text = f"{IMAGE_MARK} Answer in one word."
    content = [{"type": "text", "text": text}] if "'text'" in tokenizer.chat_template else text
    turn = tokenizer.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    before, _, after = turn.partition(IMAGE_MARK)
    return before, after


def base_of(name: str) -> str:
    """The model that has the config and the processor: for an adapter's folder, the one that it adapts."""
    if not (Path(name) / _ADAPTER).is_file() or (Path(name) / "config.json").is_file():
        return name
    base = read_json(Path(name) / _ADAPTER).get("base_model_name_or_path")
    require(base and base != name, f"{name}/{_ADAPTER} does not name its base model.")
    return base_of(base)


def _load(name: str, size: int | None, trusted: bool) -> tuple[Any, Family]:
    with loading(name):
        import transformers

        kind = model_type(base := base_of(name))
        require(kind in FAMILIES, f"{name} is a {kind} model. The supported types: {', '.join(FAMILIES)}.")
        remote = FAMILIES[kind] is Phi3V
        require(
            trusted or not remote,
            f"{name} brings its own code. If you trust it, pass --model.backbone.trust_remote_code true.",
        )
        loader = transformers.AutoModelForCausalLM if remote else transformers.AutoModelForImageTextToText
        attention = "eager" if remote else register_with_transformers()
        model = _with_adapters(
            loader, name, dtype="auto", attn_implementation=attention, trust_remote_code=trusted
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=trusted)
        processor = transformers.AutoImageProcessor.from_pretrained(base, trust_remote_code=trusted)
    return model.model.requires_grad_(False), FAMILIES[kind](tokenizer, processor, size)


def _with_adapters(loader: Any, name: str, **options: Any) -> Any:
    """The whole model, with any adapter in its folder merged into the weights."""
    if not (Path(name) / _ADAPTER).is_file():
        return load_model(loader, name, ["lm_head"], **options)
    import peft  # slow to import

    config = read_json(Path(name) / _ADAPTER)
    require(  # other kinds, and this key, can name modules to import
        config.get("peft_type") == "LORA" and not config.get("megatron_config"),
        f"{name} holds an adapter that is not plain LoRA. Merge it into its model first.",
    )
    if base_of(name) != name:
        model = _with_adapters(loader, config["base_model_name_or_path"], **options)
    else:
        with (
            TemporaryDirectory() as bare
        ):  # transformers would attach the adapter, which cannot be merged then
            for path in Path(name).resolve().iterdir():
                if not path.name.startswith("adapter_"):
                    Path(bare, path.name).symlink_to(path)
            model = load_model(loader, bare, ["lm_head"], **options)
    merged = peft.PeftModel.from_pretrained(model, name).merge_and_unload()
    vars(merged).pop("peft_config", None)
    return merged
