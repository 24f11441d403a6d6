"""A vision-language model as an embedder: a frozen, cached vision tower and a language model with LoRA."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from eigenlens.core.errors import InputError, require
from eigenlens.core.images import open_image
from eigenlens.core.records import IMAGE_MARK
from eigenlens.networks.attention import register_with_transformers
from eigenlens.networks.prompts import SLOT, PromptReader
from eigenlens.networks.tower import Backbone, Reader, Tokens, Tower
from eigenlens.networks.vlm_families import FAMILIES, Family, Phi3V


class VLM(Backbone):
    """SmolVLM, Qwen2-VL, LLaVA-1.6 or Phi-3.5-V, without its language head.

    Args:
        name: A model on the Hugging Face hub, or a folder saved by ``save_pretrained``.
        image_size: Pictures are resized to about this many pixels a side; null for the model's own.
        text_length: Texts are cut to this many tokens. A picture's tokens come on top and are never cut.
        one_word: Ask for a one-word answer to each text, in the model's chat format, and pool where that
            answer would start. A small model then learns much sooner. The paper pools the text's own end.
        lora_rank: The rank of the adapters on the language model's linear layers.
        lora_alpha: Their output is scaled by ``lora_alpha / lora_rank``.
        lora_dropout: Their dropout.
        trust_remote_code: Run the code that comes with the model, which Phi-3.5-V needs.
    """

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
    ) -> None:
        super().__init__()
        import peft  # slow to import

        require(min(lora_rank, text_length) >= 1, "lora_rank and text_length must be 1 or more.")
        core, self.family = _load(name, image_size, trust_remote_code)
        if self.family.language:
            language, vision = getattr(core, self.family.language), core
            delattr(core, self.family.language)
        else:
            language, vision = core, core.vision_embed_tokens
            core.vision_embed_tokens = None
        linear = {path.split(".")[-1] for path, part in language.named_modules() if type(part) is nn.Linear}
        self.lora = peft.LoraConfig(
            r=lora_rank, lora_alpha=lora_alpha, lora_dropout=lora_dropout, target_modules=sorted(linear)
        )
        self.name, self.width = name, language.get_input_embeddings().embedding_dim
        peft.inject_adapter_in_model(self.lora, language)
        for part in language.modules():
            if isinstance(part, peft.tuners.lora.LoraLayer):
                part.cast_input_dtype_enabled = False  # autocast would only cast it back
        for weight in language.parameters():
            weight.data = weight.data.float() if weight.requires_grad else weight.data
        self.image = _VisionTower(vision, self.family, self.width)
        tokenizer = self.family.tokenizer
        around = _one_word_turn(name, tokenizer) if one_word else None
        self.text = Tower(
            PromptReader(self.family.encode, tokenizer.added_tokens_decoder, text_length, around), None
        )
        self.text.model = language

    def use_precision(self, dtype: torch.dtype) -> None:
        """Frozen weights are held in that type: half the memory, and no cast at each use."""
        for tower in (self.image, self.text):
            _ = tower.frozen_digest  # of the weights as they were loaded
            for weight in tower.parameters():
                weight.data = weight.data if weight.requires_grad else weight.data.to(dtype)

    def forward(self, image: Tokens, text: Tokens) -> Tensor:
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

    def export(self, folder: Path, temperature: float) -> None:
        """An adapter for ``peft.PeftModel.from_pretrained`` on the whole original model."""
        prefix = f"model.{self.family.language}".rstrip(".")
        config, language = deepcopy(self.lora), self.text.get_submodule("model")
        config.base_model_name_or_path = self.name
        config.target_modules = rf"{prefix}\.layers\..*\.({'|'.join(sorted(config.target_modules or ()))})"
        config.save_pretrained(str(folder))
        weights = {
            f"base_model.model.{prefix}.{name.replace('.default.', '.')}": weight.detach().cpu()
            for name, weight in language.named_parameters()
            if weight.requires_grad
        }
        save_file(weights, folder / "adapter_model.safetensors")


class _Pictures:
    def __init__(self, family: Family) -> None:
        self.family = family

    def __call__(self, paths: Sequence[str]) -> Tokens:
        """The processor's tensors, which are not one row to a picture. The lengths say which are given."""
        images = [open_image(path) for path in paths if path]
        inputs: Any = self.family.preprocess(images) if images else {}
        return Tokens.of(inputs, torch.tensor([bool(path) for path in paths]))


class _VisionTower(Tower):
    def __init__(self, model: Any, family: Family, width: int) -> None:
        settings = family.size, family.processor.to_dict()
        super().__init__(Reader("image", _Pictures(family), blank=""), settings)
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


def _load(name: str, size: int | None, trusted: bool) -> tuple[Any, Family]:
    import transformers

    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"trust_remote_code": trusted}
    try:
        kind = transformers.PreTrainedConfig.get_config_dict(name)[0].get("model_type", "")
        require(kind in FAMILIES, f"{name} is a {kind} model. The supported types: {', '.join(FAMILIES)}.")
        remote = FAMILIES[kind] is Phi3V
        require(
            trusted or not remote,
            f"{name} brings its own code. If you trust it, pass --model.backbone.trust_remote_code true.",
        )
        loader = transformers.AutoModelForCausalLM if remote else transformers.AutoModelForImageTextToText
        model = loader.from_pretrained(
            name,
            dtype="auto",
            attn_implementation="eager" if remote else register_with_transformers(),
            **options,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the model {name}: {str(error).splitlines()[0][:200]}\n"
            "To use a local copy, pass --model.backbone.name FOLDER."
        ) from error
    return model.model.requires_grad_(False), FAMILIES[kind](tokenizer, processor, size)
