"""Instructions, and the text encoder in the directory of a language-conditioned policy."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import Checkpoint, read_checkpoint
from pes_ros.runtime.migration import migrate_message
from pes_ros.runtime.onnx_session import OnnxSession
from pes_ros.validation.parser import parse_value

TEXT_ENCODER_KIND = "language model"
TEXT_ENCODER_FILE_NAME = "language-model.safetensors"
MAX_TOKENS = 64


@dataclass(frozen=True)
class Instruction:
    """A task description and its embedding."""

    text: str
    text_encoder_id: str
    """The identifier of the text encoder that embedded it."""
    embedding: tuple[float, ...]

    @cached_property
    def vector(self) -> Array:
        return np.array(self.embedding, np.float32)

    @cached_property
    def tag(self) -> str:
        """The suffix of the label of each latent that was computed with this instruction."""
        return "#" + hashlib.sha256(self.vector.tobytes()).hexdigest()[:8]


def serialize_instruction(instruction: Instruction | None) -> str:
    """Return `instruction` as the documented JSON of the topic `policy/instruction`."""
    if instruction is None:
        return "null"
    return json.dumps(
        {
            "text": instruction.text,
            "language": instruction.text_encoder_id,
            "embedding": instruction.embedding,
        }
    )


def parse_instruction(text: str) -> Instruction | None:
    """Invert `serialize_instruction`. Raises `PesError` if `text` is malformed."""
    try:
        values = migrate_message(json.loads(text))
        return None if values is None else parse_value(Instruction, values)
    except (ValueError, RecursionError) as error:
        raise PesError(f"Not an instruction from the policy node: {error}") from error


@dataclass(frozen=True)
class TextEncoderInfo:
    """The header of a text encoder checkpoint."""

    name: str
    model_id: str
    """A digest of the weights, so that a copy under another name is the same model."""
    width: int


class TextEncoder:
    """Embeds a text as a unit vector."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        try:
            from tokenizers import Tokenizer
        except ModuleNotFoundError as error:
            raise PesError(
                "A new instruction needs the package tokenizers. In the checkout, run: "
                "uv pip install '.[instructions]'"
            ) from error
        self.checkpoint = checkpoint
        self.info = checkpoint.parse_info(TextEncoderInfo)
        self._tokenizer = Tokenizer.from_buffer(checkpoint.get_tensor("tokenizer").tobytes())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._session = OnnxSession(checkpoint, self._tokenize("a"), (self.info.width,))

    def __call__(self, text: str) -> Array:
        return self._session(self._tokenize(text))

    def _tokenize(self, text: str) -> dict[str, Array]:
        tokens = self._tokenizer.encode(text)
        if len(tokens) > MAX_TOKENS:
            raise PesError(
                f"{text[:60]!r}... is too long: it has {len(tokens)} tokens (limit {MAX_TOKENS})."
            )
        return {"ids": np.array(tokens.ids)}


@lru_cache(1)
def load_text_encoder(directory: Path, text_encoder_id: str) -> TextEncoder:
    """Load the text encoder of the policy in `directory`, and verify its identifier."""
    path = directory / TEXT_ENCODER_FILE_NAME
    if not path.exists():
        raise PesError(
            f"A new instruction needs {path}, which training wrote beside the decoder. "
            "Copy it there."
        )
    text_encoder = TextEncoder(read_checkpoint(path, TEXT_ENCODER_KIND))
    if text_encoder.info.model_id != text_encoder_id:
        raise PesError(f"{path} is not the text encoder that the decoder was trained with.")
    return text_encoder
