"""The summary of a dataset: its episodes, their outcomes, and their streams' rates and gaps."""

import statistics
from collections import Counter
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from pes_ros.core.actions import SECOND_NS
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.annotation.labels import LABELS_FILE_NAME, read_labels
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.dataset import find_skip_reason, map_episode_directories
from pes_ros.data.episodes.discovery import (
    DISCARDED_DIRECTORY,
    describe_ignored_entries,
    get_bag_status,
    list_episode_directories,
)
from pes_ros.data.episodes.episode import Episode, read_episode, read_frame_sizes
from pes_ros.data.episodes.frame_losses import format_unused_frames
from pes_ros.data.episodes.framing_check import FramingCheck
from pes_ros.data.episodes.pairing import sum_unused_frames
from pes_ros.data.episodes.setup_check import SETUP_FIELDS
from pes_ros.data.versions import merge_versions
from pes_ros.errors import PesError

_SUMMARY_SETUP_FIELDS = *SETUP_FIELDS, "task_text"


def summarize_dataset(dataset: Path) -> dict[str, Any]:
    """Read every episode of `dataset`, and return the object that `pes inspect --json` prints."""
    episodes = []
    read_errors = []
    setups = []
    framing_check = FramingCheck()
    for result in map_episode_directories(dataset, _read_episode_summary):
        if isinstance(result, str):
            read_errors.append(result)
            continue
        episode, info = result
        episodes.append(episode)
        setup = {key: value for key, value in asdict(info).items() if key in _SUMMARY_SETUP_FIELDS}
        if setup not in setups:
            setups.append(setup)
        if not episode["skip_reason"]:
            framing_check.add(info, {view: [size] for view, size in episode["frame_sizes"].items()})
    if not episodes:
        raise PesError(read_errors[0])
    anchors_path = dataset / ANCHORS_FILE_NAME
    return {
        "kind": "dataset",
        "episodes": len(episodes),
        "frames": sum(episode["frames"] for episode in episodes),
        "minutes": round(sum(episode["seconds"] for episode in episodes) / 60, 2),
        "bytes": sum(episode["bytes"] for episode in episodes),
        "outcomes": dict(Counter(episode["outcome"] for episode in episodes)),
        "labels": dict(Counter(episode["labels"] for episode in episodes if episode["labels"])),
        "discarded": len(list_episode_directories(dataset / DISCARDED_DIRECTORY)),
        "damaged": read_errors,
        "ignored": describe_ignored_entries(dataset),
        "mixtures": framing_check.describe_mixtures(),
        "streams": _aggregate_streams(episodes),
        "unused_frames": sum_unused_frames(episode["unused_frames"] for episode in episodes),
        "versions": merge_versions(episode["versions"] for episode in episodes),
        "setups": setups,
        "anchor_set": AnchorSet.load(anchors_path).hash if anchors_path.exists() else None,
        "each": episodes,
    }


def format_dataset_summary(summary: dict[str, Any]) -> str:
    """Format the result of `summarize_dataset` as tables of episodes and streams, with totals."""
    lines = [*_format_episode_table(summary["each"]), ""]
    lines.append(f"{'stream':38}{'Hz':>8}{'gaps':>7}{'lost':>7}")
    for name, stream in summary["streams"].items():
        lines.append(f"{name:38}{stream['rate_hz']:8.1f}{stream['gaps']:7}{stream['lost']:7}")
    lines.append("")
    if unused_text := format_unused_frames(summary["unused_frames"]):
        lines.append(unused_text)
    packages = [f"{name} {' and '.join(numbers)}" for name, numbers in summary["versions"].items()]
    if packages:
        lines.append(f"Simulated with {', '.join(packages)}.")
    for setup in summary["setups"]:
        views = ", ".join(f"{slot}: {view}" for slot, view in setup["views"].items())
        lines.append(f"Task {setup['task_text']!r} on {setup['robot']['name']}; {views}.")
    lines.append(
        f"{summary['episodes']} episodes ({_format_counts(summary['outcomes'])}), "
        f"{summary['frames']} frames, {summary['minutes']} min, {summary['bytes'] / 1e6:.1f} MB; "
        f"{summary['discarded']} discarded. Anchor set: {(summary['anchor_set'] or 'none')[:12]}."
    )
    if summary["labels"]:
        lines.append(f"Episodes with labels: {_format_counts(summary['labels'])}.")
    return "\n".join([*lines, *summary["mixtures"], *summary["ignored"], *summary["damaged"]])


def _format_episode_table(episodes: list[dict[str, Any]]) -> list[str]:
    id_width = max([24, *(len(episode["id"]) for episode in episodes)]) + 2
    lines = [
        f"{'episode':{id_width}}{'outcome':12}{'seconds':>8}{'frames':>7}{'gaps':>5}  commanded by"
    ]
    for episode in episodes:
        gap_count = sum(stream["gaps"] for stream in episode["streams"].values())
        lines.append(
            f"{episode['id']:{id_width}}{episode['outcome']:12}{episode['seconds']:8.1f}"
            f"{episode['frames']:7}{gap_count:5}  {_format_counts(episode['commanded_by'])}"
        )
        lines += [f"  {remark}" for remark in (*episode["changes"], *episode["losses"])]
    return lines


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _read_episode_summary(directory: Path) -> tuple[dict[str, Any], EpisodeInfo] | str:
    """Return the episode's summary and info, or the error message if it cannot be read."""
    try:
        episode = read_episode(directory)
        return _summarize_episode(episode), episode.info
    except PesError as error:
        return str(error)


def _summarize_episode(episode: Episode) -> dict[str, Any]:
    has_labels = (episode.directory / LABELS_FILE_NAME).exists()
    return {
        "id": episode.directory.name,
        "outcome": episode.outcome,
        "frames": len(episode),
        "seconds": round(episode.duration_s, 2),
        "bytes": get_bag_status(episode.directory).st_size,
        "commanded_by": dict(Counter(episode.sources.tolist())),
        "labels": read_labels(episode).source if has_labels else None,
        "streams": {name: asdict(stream) for name, stream in episode.streams.items()},
        "unused_frames": episode.unused_frames,
        "losses": episode.describe_heavy_losses(),
        "skip_reason": find_skip_reason(episode),
        "frame_sizes": read_frame_sizes(episode.directory),
        "versions": episode.info.versions,
        "settings": episode.settings[0][1] if episode.settings else {},
        "changes": _list_setting_changes(episode),
    }


def _list_setting_changes(episode: Episode) -> list[str]:
    return [
        f"{(time_ns - episode.settings[0][0]) / SECOND_NS:.1f} s: {node} {key} {value}"
        for (_, previous), (time_ns, current) in pairwise(episode.settings)
        for node, values in current.items()
        for key, value in values.items()
        if previous.get(node, {}).get(key) != value
    ]


def _aggregate_streams(episodes: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """Return each stream's median rate and total counts over `episodes`."""
    totals = {}
    for name in dict.fromkeys(name for episode in episodes for name in episode["streams"]):
        streams = [episode["streams"][name] for episode in episodes if name in episode["streams"]]
        totals[name] = {
            "rate_hz": statistics.median(stream["rate_hz"] for stream in streams),
            **{key: sum(stream[key] for stream in streams) for key in ("messages", "gaps", "lost")},
        }
    return totals
