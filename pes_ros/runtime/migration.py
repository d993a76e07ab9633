"""Migration of keys that earlier versions wrote, applied when a checkpoint or message is read.

Every step is a no-op on current keys, so none depends on the file's format version.
"""

from collections.abc import Mapping
from typing import Any

from pes_ros.core.array_types import Array

_HEADER_RENAMES = {
    "encoder": {"interface.language": "text_encoder_id"},
    "decoder": {"slots.*.language": "text_encoder_id", "history": "history_length"},
    "language model": {"identity": "model_id"},
}
"""By checkpoint kind, the new name of each old header key.

A nested key is a dotted path, in which `*` matches any key.
"""

_TENSOR_RENAMES = {
    "monitor/spread": "monitor/std",
    "monitor/limits": "monitor/thresholds",
}

_PROVENANCE_RENAMES = {
    "provenance.recipe": "config",
    "provenance.config.landmark_weight": "auxiliary_weight",
    "provenance.pretraining.recipe": "config",
    "provenance.moments_seen": "valid_anchor_counts",
}

_DISABLED_SETTINGS = {
    "goal_weight": 0.0,
    "ambiguous_share": 0.0,
    "faults": "none",
    "camera_dropout": 0.0,
    "fallback": False,
}

_MODULE_RENAMES = {
    "compare": "similarity",
    "context_summary": "context_projection",
    "heat": "heatmap",
    "landmarks": "auxiliary_head",
    "memory": "lstm",
    "read": "projection",
    "spread": "scale",
    "standardiser": "instruction_normalizer",
}
"""The new names of PyTorch module attributes, which are parts of the weights' names."""

_MESSAGE_RENAMES = {
    "language": "text_encoder_id",
    "reader": "projection",
    "probe_readings": "probe_features",
}


def migrate_message(fields: Any) -> Any:
    """Return the fields of a signature or instruction message with current keys."""
    return _rename_keys(fields, _MESSAGE_RENAMES)


def migrate_checkpoint(
    kind: str, header: Any, tensors: Mapping[str, Array]
) -> tuple[Any, dict[str, Array]]:
    """Return a checkpoint's header and tensors with current keys. The arguments are unchanged."""
    migrated_header = _rename_keys(header, _HEADER_RENAMES.get(kind, {}))
    migrated_tensors = {_TENSOR_RENAMES.get(name, name): value for name, value in tensors.items()}
    current_header = _rename_keys(migrated_header, _PROVENANCE_RENAMES)
    # Old module names occur only with old provenance keys. A plugin may use the same names.
    if current_header != migrated_header:
        migrated_tensors = {
            _rename_modules(name): value for name, value in migrated_tensors.items()
        }
    return _add_training_settings(current_header), migrated_tensors


def _add_training_settings(header: Any) -> Any:
    """Record that a policy whose settings lack one of `_DISABLED_SETTINGS` was trained without."""
    provenance = header.get("provenance") if isinstance(header, dict) else None
    config = provenance.get("config") if isinstance(provenance, dict) else None
    if not (isinstance(provenance, dict) and isinstance(config, dict) and "method" in config):
        return header
    return header | {"provenance": provenance | {"config": _DISABLED_SETTINGS | config}}


def _rename_modules(tensor_name: str) -> str:
    group, separator, key = tensor_name.partition("/")
    if "." not in key:
        return tensor_name
    return group + separator + ".".join(_MODULE_RENAMES.get(part, part) for part in key.split("."))


def _rename_keys(value: Any, renames: Mapping[str, str]) -> Any:
    for path, new_name in renames.items():
        value = _rename_key(value, path.split("."), new_name)
    return value


def _rename_key(value: Any, path: list[str], new_name: str) -> Any:
    # A malformed value is left for the parser, which names the error.
    if not isinstance(value, dict):
        return value
    first, *rest = path
    if not rest:
        return {new_name if key == first else key: item for key, item in value.items()}
    return {
        key: _rename_key(item, rest, new_name) if first in (key, "*") else item
        for key, item in value.items()
    }
