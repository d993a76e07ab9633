"""The cells of the fault benchmark, and the evaluation of one batch of a cell's episodes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.faults.policies import DEFAULT, TRAINING_OPTIONS, get_policy_directory
from pes_ros import evaluate_policy
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MONITOR_OFF
from pes_ros.evaluation.fault_plan import derive_fault_seed
from pes_ros.evaluation.results import EpisodeResult, SimulationResult
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.vision.lenses.held_out import HELD_OUT_FAMILIES

SLOTS = "wrist", "scene"
BOTH = "both"
BATCH_COUNT = 5
BATCH_SIZE = 10
UNFORESEEN_LENSES = {
    "cracks": ("broken", "crack"),
    "covers": ("tape", "mud", "drops"),
    "defocus": ("defocus",),
    "color": ("channel_swap", "grayscale", "tint"),
    "light": ("light", "flare"),
}
"""By kind of fault, the lenses that its batches take in turn."""
HELD_OUT_LENSES = {name: (name,) for name in HELD_OUT_FAMILIES}
_LENSES = UNFORESEEN_LENSES | HELD_OUT_LENSES
_LENSES |= {
    "unforeseen": tuple(lenses[0] for lenses in UNFORESEEN_LENSES.values()),
    "held_out": tuple(HELD_OUT_LENSES),
}
_BUMPS = {"wrist": "random:0.01:10", "scene": "random:0.05:10"}


@dataclass(frozen=True)
class Cell:
    """One fault of one policy."""

    task: str
    fault: str
    """clean, lost, bump, or a kind of lens."""
    slot: str = BOTH
    variant: str = DEFAULT
    adapts: bool = False

    @property
    def name(self) -> str:
        parts = self.task, self.variant, self.fault, self.slot, *["adapted"] * self.adapts
        return "/".join(parts)

    @property
    def policy_directory(self) -> Path:
        return get_policy_directory(self.task, self.variant)

    def get_policy_id(self) -> str:
        """Return the start of the identifier of the policy's training run."""
        policy = PolicyCheckpoints.from_directory(self.policy_directory)
        return str(policy.decoder.info.provenance["run"][:12])


def generate_cells(task: str) -> Iterator[Cell]:
    for variant in TRAINING_OPTIONS:
        yield Cell(task, "clean", variant=variant)
    for fault, slot in product(("lost", "bump", *UNFORESEEN_LENSES, *HELD_OUT_LENSES), SLOTS):
        yield Cell(task, fault, slot)
    for fault in ("bump", "unforeseen", "held_out"):
        yield Cell(task, fault)
    for fault, slot in product((*UNFORESEEN_LENSES, *HELD_OUT_LENSES), SLOTS):
        yield Cell(task, fault, slot, adapts=True)


def measure_batch(cell: Cell, index: int, first_seed: int = FIRST_TEST_SEED) -> dict[str, Any]:
    """Run the batch `index` of `cell`. Each episode's outcome is one character, + or -.

    `success` is with all automatic recovery for the default policy, and with no monitor for the
    controls. A fault also has `no_recovery`, unless the cell adapts.
    """
    seed = first_seed + index * BATCH_SIZE
    arguments = _create_fault_arguments(cell, index, seed)

    def run_episodes(seed: int, count: int, **options: Any) -> SimulationResult:
        return evaluate_policy(
            cell.policy_directory,
            task=cell.task,
            seed=seed,
            episodes=count,
            workers=1,
            **arguments,
            **options,
        )

    options = {"recover": True} if cell.variant == DEFAULT else {"monitor": MONITOR_OFF}
    evaluation = run_episodes(seed, BATCH_SIZE, adapt=cell.adapts, **options)
    results = evaluation.episode_results
    row: dict[str, Any] = {
        "success": _format_outcomes(results),
        "steps": Counter(
            step for result in results for steps in result.recovery_steps.values() for step in steps
        ),
    }
    if cell.adapts:
        row["refusal"] = evaluation.adaptations[0].refusal
    if cell.variant == DEFAULT and cell.fault != "lost" and not cell.adapts:
        # The simulation is deterministic, so an episode in which recovery never acted is the same.
        row["no_recovery"] = _format_outcomes(
            tuple(
                run_episodes(result.seed, 1, monitor=MONITOR_OFF).episode_results[0]
                if result.has_alarm or any(result.recovery_steps.values())
                else result
                for result in results
            )
        )
    return row


def _create_fault_arguments(cell: Cell, batch_index: int, seed: int) -> dict[str, Any]:
    slots = SLOTS if cell.slot == BOTH else (cell.slot,)
    if cell.fault == "clean":
        return {}
    if cell.fault == "lost":
        return {"disconnect": slots}
    if cell.fault == "bump":
        return {"camera_offset": {slot: _BUMPS[slot] for slot in slots}}
    lenses = _LENSES[cell.fault]
    lens = lenses[batch_index % len(lenses)]
    # An adaptation serves a whole batch, which has the fault of its first episode.
    seeds = {slot: derive_fault_seed(seed, slot) if cell.adapts else "random" for slot in slots}
    return {"lens": {slot: f"{lens}:1:{seeds[slot]}" for slot in slots}}


def _format_outcomes(results: tuple[EpisodeResult, ...]) -> str:
    return "".join("+" if result.success else "-" for result in results)
