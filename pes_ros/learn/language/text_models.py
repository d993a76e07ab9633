"""Public language models: a sentence encoder, and BLEURT, which scores a pair of sentences."""

import hashlib
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.learn.checkpoints.onnx_graphs import export_onnx_graph
from pes_ros.learn.hub import load_hub_model
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.text_encoder import (
    TEXT_ENCODER_FILE_NAME,
    TEXT_ENCODER_KIND,
    TextEncoder,
    TextEncoderInfo,
)
from pes_ros.system.paths import expand_user


class _MeanPooledTransformer(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, token_ids: Tensor) -> Tensor:
        # The attention mask that `transformers` would build cannot be traced.
        additive_mask = 0.0 * token_ids[:, None, None]
        return normalize(self.transformer(token_ids, additive_mask).last_hidden_state.sum(1))


def load_sentence_model(name: str) -> TextEncoder:
    """Load a model on Hugging Face, a model directory or a policy's text encoder file."""
    path = expand_user(name)
    if path.is_file():
        return TextEncoder(read_checkpoint(path, TEXT_ENCODER_KIND))
    return _convert_sentence_model(name)


@lru_cache(1)
def _convert_sentence_model(name: str) -> TextEncoder:
    """Convert the model `name` to the runtime's format, so that training sees its embeddings."""
    tokenizer, transformer = load_hub_model(name, "AutoTokenizer", "AutoModel")
    samples = {"ids": tokenizer("a few words", return_tensors="pt").input_ids}
    token_embeddings = transformer.get_input_embeddings().weight.numpy()
    identity = hashlib.sha256(token_embeddings).hexdigest()[:12]
    info = TextEncoderInfo(name, identity, transformer.config.hidden_size)
    network = _MeanPooledTransformer(transformer)
    tensors = {
        "onnx": export_onnx_graph(network, samples, dynamic_length=True),
        "tokenizer": np.frombuffer(tokenizer.backend_tokenizer.to_str().encode(), np.uint8),
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / TEXT_ENCODER_FILE_NAME
        write_checkpoint(path, TEXT_ENCODER_KIND, info, tensors)
        return TextEncoder(read_checkpoint(path))


def write_text_encoder(text_encoder: TextEncoder, policy_directory: Path) -> None:
    """Write `text_encoder` to its file in `policy_directory`."""
    path = policy_directory / TEXT_ENCODER_FILE_NAME
    write_checkpoint(path, TEXT_ENCODER_KIND, text_encoder.info, text_encoder.checkpoint.tensors)


def compute_bleurt_scores(name: str, references: Sequence[str], candidates: Sequence[str]) -> Array:
    """Return the scores (references, candidates) of the model `name`. Higher is more similar."""
    tokenizer, model = load_hub_model(name, "AutoTokenizer", "AutoModelForSequenceClassification")
    if model.config.num_labels != 1:
        raise PesError(
            f"`bleurt_model` must have one output, but {name} has {model.config.num_labels}."
        )
    batches = (
        tokenizer([text] * len(candidates), list(candidates), padding=True, return_tensors="pt")
        for text in references
    )
    return torch.stack([model(**batch).logits[:, 0] for batch in batches]).numpy()
