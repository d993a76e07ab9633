"""`pes episodes`."""

import shlex
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.data.management.listing import EpisodeListing, ListedOutcome, list_episodes
from pes_ros.data.management.merging import MergeResult, merge_datasets
from pes_ros.data.management.removal import remove_episodes, restore_episodes

EXAMPLES = (
    "pes episodes list data/lift",
    "pes episodes list data/lift --removed --json",
    "pes episodes remove data/lift lift-0000003 lift-0000007",
    "pes episodes remove data/lift --index 4 --outcome failure",
    "pes episodes restore data/lift lift-0000003",
    "pes episodes restore data/lift --all",
    "pes episodes merge data/monday data/tuesday --out data/week",
)


@dataclass(frozen=True, kw_only=True)
class ListEpisodesCommand(OutputOptions):
    """List a dataset's episodes with their indices, ids and outcomes."""

    data: Positional[Path]
    """The dataset."""
    removed: bool = False
    """List the removed episodes instead, which `pes episodes restore` can bring back."""

    def run(self) -> CommandResult:
        listings = list_episodes(self.data, removed=self.removed)
        data = {"episodes": [asdict(listing) for listing in listings]}
        return CommandResult(data, _format_table(listings))


@dataclass(frozen=True, kw_only=True)
class EpisodeSelectionOptions(OutputOptions):
    data: Positional[Path]
    """The dataset."""
    ids: Annotated[Positional[tuple[str, ...]], arg(metavar="[ID ...]")] = ()
    """Select the episodes with these ids."""
    index: UseAppendAction[tuple[int, ...]] = ()
    """Also select the episode at this index of `pes episodes list`, or -1 for the last."""
    outcome: UseAppendAction[tuple[ListedOutcome, ...]] = ()
    """Also select every episode with this outcome."""


@dataclass(frozen=True, kw_only=True)
class RemoveEpisodesCommand(EpisodeSelectionOptions):
    """Move episodes into the dataset's `discarded` directory. Nothing is deleted."""

    def run(self) -> CommandResult:
        ids = remove_episodes(self.data, self.ids, index=self.index, outcome=self.outcome)
        text = f"Removed {len(ids)} episodes from {self.data}."
        if ids:
            undo_command = shlex.join(["pes", "episodes", "restore", str(self.data), *ids])
            text += f" To undo this, run:\n{undo_command}"
        return CommandResult({"removed": ids}, text)


@dataclass(frozen=True, kw_only=True)
class RestoreEpisodesCommand(EpisodeSelectionOptions):
    """Move removed or discarded episodes back into the dataset."""

    index: UseAppendAction[tuple[int, ...]] = ()
    """Also select the episode at this index of `pes episodes list --removed`."""
    all: bool = False
    """Select every removed or discarded episode."""

    def run(self) -> CommandResult:
        ids = restore_episodes(
            self.data, self.ids, index=self.index, outcome=self.outcome, all=self.all
        )
        text = "\n".join([f"Restored {len(ids)} episodes to {self.data}.", *ids])
        return CommandResult({"restored": ids}, text)


@dataclass(frozen=True, kw_only=True)
class MergeDatasetsCommand(OutputOptions):
    """Copy the episodes and labels of several datasets into one. A repeat adds what is missing."""

    data: Positional[tuple[Path, ...]]
    """The source datasets, which are not modified. They must have one setup."""
    out: Path
    """The merged dataset. It keeps its anchor set, or else gets the first source's that has one."""

    def run(self) -> CommandResult:
        result = merge_datasets(self.data, self.out)
        return CommandResult(asdict(result), _format_merge_result(result, self.out))


SUBCOMMANDS = {
    "list": ListEpisodesCommand,
    "remove": RemoveEpisodesCommand,
    "restore": RestoreEpisodesCommand,
    "merge": MergeDatasetsCommand,
}


def _format_table(listings: list[EpisodeListing]) -> str:
    if not listings:
        return "0 episodes."
    id_width = max(len(listing.id) for listing in listings) + 2
    lines = [f"index  {'id':{id_width}}{'outcome':12}{'frames':>7}{'seconds':>9}  labels  task"]
    for row in listings:
        lines.append(
            f"{row.index:5}  {row.id:{id_width}}{row.outcome:12}{row.frames:7}{row.seconds:9.1f}  "
            f"{'yes' if row.has_labels else 'no':8}{row.task_text}".rstrip()
        )
    outcome_counts = Counter(listing.outcome for listing in listings)
    counts_text = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items())
    lines.append(f"{len(listings)} episodes ({counts_text}).")
    return "\n".join([*lines, *(listing.error for listing in listings if listing.error)])


def _format_merge_result(result: MergeResult, out: Path) -> str:
    lines = [
        f"Added {len(result.added)} episodes to {out}; {result.already_there} were already there."
    ]
    if result.removed:
        lines.append(f"{result.removed} episodes were removed from {out} before, and stay removed.")
    if result.labels_added:
        lines.append(f"Added the labels of {result.labels_added} episodes that were already there.")
    for source, episode_id in result.renamed.items():
        lines.append(f"{source} was added as {episode_id}, because another episode has its id.")
    if result.anchor_set:
        lines.append(f"{out} has the anchor set {result.anchor_set[:12]}.")
    else:
        lines.append(f"{out} has no anchor set yet. `pes train` selects one.")
    for path in result.unused_anchor_sets:
        lines.append(
            f"{path} is a different anchor set and was not copied. To stay compatible with its "
            "encoders, train with --anchors and that file."
        )
    return "\n".join(lines)
