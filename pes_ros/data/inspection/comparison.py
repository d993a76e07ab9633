"""The comparison of two training runs, two anchor sets or two datasets."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pes_ros.data.episodes.setup_check import SETUP_FIELDS
from pes_ros.data.inspection.artifacts import summarize_artifact
from pes_ros.data.inspection.interchangeability import SwapVerdict, assess_swaps, is_interchangeable
from pes_ros.data.splits import HELD_OUT_EPISODES, TRAINING_EPISODES
from pes_ros.errors import PesError
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import resolve_path
from pes_ros.validation.parser import parse_value
from pes_ros.vision.preprocessing import Camera

SECTIONS = "settings", "data", "versions", "results"

_EPISODE_IDS = "episode_ids"
_EPISODE_LIST_KEYS = TRAINING_EPISODES, HELD_OUT_EPISODES, _EPISODE_IDS
_DATASET_KEYS = "episodes", "frames", "minutes", "outcomes", "labels", "discarded", "anchor_set"
_IGNORED_KEYS = "kind", "sha256", "bytes", "run"
"""They differ between any two runs, and so explain nothing."""
_SECTION_PATTERNS = {
    "versions": re.compile(r"(\w+_)?versions|device"),
    "results": re.compile(r"\w*(error|loss|accuracy|correlation)\w*|distance_unit"),
    "data": re.compile(
        r"data_sha256|datasets|\w*episodes|episode_ids|frames|seconds|minutes|outcomes|labels"
        r"|discarded|task_texts?|joint_ranges|valid_anchor_counts|anchors|probes|replayed_anchors"
    ),
}
_SHA256 = re.compile(r"[0-9a-f]{64}")
_MAX_COLUMN_WIDTH = 48


@dataclass(frozen=True)
class ArtifactComparison:
    """The result of `compare_artifacts`. The field names are the keys of its JSON form."""

    first: str
    second: str
    differences: dict[str, dict[str, tuple[Any, Any]]]
    """Both values of each dotted key that differs, by section. A missing value is None."""
    swaps: list[SwapVerdict]
    """The verdict on each encoder in the other run."""
    interchangeable: bool | None
    """Whether the graph would accept every swap. None if there is none that can be tested."""


def compare_artifacts(first: str | Path, second: str | Path) -> ArtifactComparison:
    """Compare two policies or checkpoints, two anchor sets, or two datasets.

    Raises:
        PesError: A path cannot be read, or the two are of kinds that cannot be compared.
    """
    paths = [resolve_path(first), resolve_path(second)]
    summaries = [summarize_artifact(path) for path in paths]
    kinds = [summary["kind"] for summary in summaries]
    are_models = not {"dataset", "anchors"} & set(kinds)
    if not are_models and kinds[0] != kinds[1]:
        raise PesError(
            f"Cannot compare {first} ({kinds[0]}) with {second} ({kinds[1]}). Give two policies "
            "or checkpoints, two datasets, or two anchor sets."
        )
    first_values = _extract_values(paths[0], summaries[0], summaries[1])
    second_values = _extract_values(paths[1], summaries[1], summaries[0])
    differences: dict[str, dict[str, tuple[Any, Any]]] = {section: {} for section in SECTIONS}
    for key in sorted(first_values | second_values):
        values = first_values.get(key), second_values.get(key)
        # An older checkpoint lacks the newer keys, which is no difference where they are unset.
        is_recorded = any(values) or (key in first_values and key in second_values)
        if is_recorded and values[0] != values[1]:
            differences[_find_section(key)][key] = values
    swaps = assess_swaps(*paths) if are_models else []
    return ArtifactComparison(
        first=str(first),
        second=str(second),
        differences=differences,
        swaps=swaps,
        interchangeable=is_interchangeable(swaps),
    )


def format_comparison(comparison: ArtifactComparison) -> str:
    """Format the differing values side by side, followed by the verdicts on the encoders."""
    rows: list[tuple[str, str, str]] = []
    for section, differences in comparison.differences.items():
        rows.append((section if differences else f"{section}: no differences", "", ""))
        rows += [(f"  {key}", *_format_pair(key, *pair)) for key, pair in differences.items()]
    rows.insert(0, ("", "A", "B"))
    key_width = max(len(key) for key, value, _ in rows if value) + 2
    value_width = min(_MAX_COLUMN_WIDTH, max(len(value) for _, value, _ in rows))
    lines = [f"A: {comparison.first}", f"B: {comparison.second}", ""]
    lines += [f"{key:{key_width}}{a:{value_width}}  {b}".rstrip() for key, a, b in rows]
    if comparison.swaps:
        lines.append("")
        second_path = str(resolve_path(comparison.second))
        for swap in comparison.swaps:
            donor, receiver = "AB" if swap.replaces == second_path else "BA"
            lines.append(
                f"{donor}'s {swap.slot} encoder in {receiver}: {swap.verdict}, because "
                f"{swap.reason}."
            )
        conclusions = {
            True: "The encoders are interchangeable.",
            False: "The encoders are not interchangeable.",
            None: "To test these encoders, compare one with the other's policy directory.",
        }
        lines.append(conclusions[comparison.interchangeable])
    return "\n".join(lines)


def _extract_values(
    path: Path, summary: Mapping[str, Any], other_summary: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the values of `summary` by dotted key, in the form that `other_summary` has."""
    if summary["kind"] == "dataset":
        return dict(_flatten_keys(_describe_dataset(summary)))
    values = _flatten_checkpoint(summary)
    if summary["kind"] != "policy":
        return values
    if other_summary["kind"] == "decoder":
        return {key: value for key, value in values.items() if not key.startswith("cameras.")}
    encoders = {
        slot: summarize_artifact(get_checkpoint_path(path, slot)) for slot in summary["slots"]
    }
    if other_summary["kind"] == "encoder" and other_summary["slot"] in encoders:
        return _flatten_checkpoint(encoders[other_summary["slot"]])
    # An encoder that was adapted, or copied from another run, has a provenance of its own.
    for slot, encoder in encoders.items():
        for key, value in _flatten_checkpoint({"provenance": encoder["provenance"]}).items():
            if value != values.get(key):
                values[f"encoders.{slot}.{key}"] = value
    return values


def _flatten_checkpoint(summary: Mapping[str, Any]) -> dict[str, Any]:
    content = {**summary, **summary.get("provenance", {})}
    for key in ("provenance", *_IGNORED_KEYS):
        content.pop(key, None)
    # Format 1 has the held-out error only under this key, and format 2 repeats it there.
    error_m = content.pop("held_out_error_m", None)
    if error_m is not None:
        content |= {"held_out_error": error_m, "distance_unit": "m"}
    if "camera" in content:
        content["camera"] = _fill_camera_defaults(content["camera"])
    for slot, camera in content.pop("cameras", {}).items():
        content[f"cameras.{slot}"] = _fill_camera_defaults(camera)
    return dict(_flatten_keys(content))


def _fill_camera_defaults(header: Mapping[str, Any]) -> dict[str, Any]:
    """An older checkpoint omits the fields that were added later, which is not a difference."""
    return asdict(parse_value(Camera, header))


def _describe_dataset(summary: Mapping[str, Any]) -> dict[str, Any]:
    setups = summary["setups"]
    return {
        **{name: setups[0][name] for name in SETUP_FIELDS},
        **{key: summary[key] for key in _DATASET_KEYS},
        "task_texts": sorted({setup["task_text"] for setup in setups}),
        "damaged_episodes": len(summary["damaged"]),
        _EPISODE_IDS: [episode["id"] for episode in summary["each"]],
        "versions": summary["versions"],
    }


def _flatten_keys(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from _flatten_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _find_section(key: str) -> str:
    parts = key.split(".")
    name = parts[2] if parts[0] == "encoders" else parts[0]
    matches = (section for section, regex in _SECTION_PATTERNS.items() if regex.fullmatch(name))
    return next(matches, "settings")


def _format_pair(key: str, first: Any, second: Any) -> tuple[str, str]:
    if key.endswith(_EPISODE_LIST_KEYS):
        return _format_episode_list(first, second), _format_episode_list(second, first)
    texts = _format_value(first), _format_value(second)
    # Two values that differ only after the shortened digits are shown in full.
    return (str(first), str(second)) if texts[0] == texts[1] else texts


def _format_episode_list(ids: list[str] | None, other_ids: list[str] | None) -> str:
    if ids is None:
        return "-"
    if other_ids is None:
        return str(len(ids))
    return f"{len(ids)} ({len(set(ids) - set(other_ids))} only here)"


def _format_value(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return value[:12] if _SHA256.fullmatch(value) else value or '""'
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return json.dumps(value)
