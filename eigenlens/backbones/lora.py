"""Low-rank adapters, through peft."""

from typing import Any

from torch import Tensor, nn


def add_lora(module: nn.Module, rank: int, alpha: int, dropout: float = 0.0) -> Any:
    """Adapt every linear layer of ``module`` in place, and freeze the rest. Returns peft's config."""
    import peft  # slow to import

    linear = {path.split(".")[-1] for path, part in module.named_modules() if type(part) is nn.Linear}
    config = peft.LoraConfig(r=rank, lora_alpha=alpha, lora_dropout=dropout, target_modules=sorted(linear))
    peft.inject_adapter_in_model(config, module)
    for part in module.modules():
        if isinstance(part, peft.tuners.lora.LoraLayer):
            part.cast_input_dtype_enabled = False  # autocast would only cast it back
    for weight in module.parameters():
        weight.data = weight.data.float() if weight.requires_grad else weight.data
    return config


def merged_weights(model: nn.Module) -> dict[str, Tensor]:
    """The state that ``model`` would have without adapters, if their updates were added in."""
    state = model.state_dict()
    for name, part in model.named_modules():
        if update := getattr(part, "get_delta_weight", None):
            state[f"{name}.base_layer.weight"] = state[f"{name}.base_layer.weight"] + update("default")
    return {name.replace(".base_layer.", "."): x for name, x in state.items() if ".lora_" not in name}
