"""Loading of public models from Hugging Face or from a directory, without running their code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pes_ros.errors import PesError
from pes_ros.learn.host_state import import_triton
from pes_ros.system.paths import expand_user

# `transformers` makes PyTorch import Triton, so this must come first.
import_triton()


def load_hub_model(name: str, processor_class: str, model_class: str) -> tuple[Any, Any]:
    """Return the tokenizer or processor of the model `name`, and its frozen network.

    `processor_class` and `model_class` are the names of classes in `transformers`.
    """
    import transformers

    source = str(expand_user(name)) if name.startswith("~") else name
    try:
        with _disable_telemetry_and_logging():
            processor = getattr(transformers, processor_class).from_pretrained(
                source, trust_remote_code=False
            )
            model = getattr(transformers, model_class).from_pretrained(
                source,
                trust_remote_code=False,
                use_safetensors=True,
                attn_implementation="eager",
                disable_mmap=True,
            )
    except (OSError, ValueError) as error:
        raise PesError(
            f"Cannot load the model {name}: {str(error).splitlines()[0]} On a computer that "
            f"reaches Hugging Face, run `hf download {name} --local-dir DIRECTORY`, and give that "
            "directory in place of the name. It must hold safetensors weights."
        ) from error
    return processor, model.requires_grad_(False)


@contextmanager
def _disable_telemetry_and_logging() -> Iterator[None]:
    """Change Hugging Face's global settings for the block only."""
    from huggingface_hub import constants
    from transformers import logging

    with ExitStack() as stack:
        name = "HF_HUB_DISABLE_TELEMETRY"
        stack.callback(setattr, constants, name, getattr(constants, name))
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
        setattr(constants, name, True)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield
