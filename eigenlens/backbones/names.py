"""From a backbone's name alone to its class and arguments."""

from pathlib import Path

from eigenlens.backbones.hub import loading, model_type
from eigenlens.backbones.transformers.backbone import MODEL_TYPES
from eigenlens.backbones.vlm.backbone import base_of
from eigenlens.backbones.vlm.families import FAMILIES
from eigenlens.core.errors import InputError
from eigenlens.core.settings import Settings

_CLASSES = dict.fromkeys(MODEL_TYPES, "Transformers") | dict.fromkeys(FAMILIES, "VLM") | {"blip-2": "Blip2"}


def backbone_settings(name: str) -> Settings:
    """The backbone that a name stands for.

    Args:
        name: A Hugging Face model id or folder, or an open_clip name: ``NAME:TAG``, ``NAME`` for its
            ``openai`` tag, ``hf-hub:ORG/MODEL`` or ``local-dir:FOLDER``.
    """
    if (Path(name) / "open_clip_config.json").is_file():
        name = f"local-dir:{name}"
    if name.startswith(("hf-hub:", "local-dir:")):
        return _settings("OpenClip", name=name)
    if not Path(name).is_dir() and "/" not in name.partition(":")[0]:
        architecture, _, tag = name.partition(":")
        return _settings("OpenClip", name=architecture, pretrained=tag or "openai")
    with loading(name):
        kind = model_type(base_of(name))
    if kind in _CLASSES:
        return _settings(_CLASSES[kind], name=name)
    if not kind or kind == "timm_wrapper":  # how the hub describes open_clip's models
        return _settings("OpenClip", name=f"hf-hub:{name}")
    raise InputError(f"{name} is a {kind} model. The supported types: {', '.join(_CLASSES)}.")


def _settings(kind: str, **arguments: str) -> Settings:
    return {"class_path": f"eigenlens.backbones.{kind}", "init_args": arguments}
