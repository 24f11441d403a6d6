"""Loading transformers' models, which never run remote code unless the caller says so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from eigenlens.core.errors import InputError, cause_of, first_few, require


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn a failed download or a broken folder into a short message."""
    import transformers  # slow to import
    from safetensors import SafetensorError

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the model {name}: {cause_of(error)}\n"
            "To use a local copy, pass --model.backbone.name FOLDER."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def model_type(name: str) -> str:
    from transformers import PreTrainedConfig

    config = PreTrainedConfig.get_config_dict(name)[0]
    require(config, f"{name} has no config.json, so it is not a transformers model.")
    return config.get("model_type", "")


def load_model(kind: Any, name: str, unused: Sequence[str] = (), **options: Any) -> Any:
    """transformers would draw at random whatever weights the files lack. Only ``unused`` parts may.

    It would also fetch kernels from the hub and run them, which is remote code.
    """
    model, found = kind.from_pretrained(name, output_loading_info=True, use_kernels=False, **options)
    lacking = sorted(key for key in found["missing_keys"] if not key.startswith(tuple(unused)))
    require(
        not lacking, f"The weights of {name} lack {len(lacking):,} of the model's:\n{first_few(lacking, 3)}"
    )
    return model
