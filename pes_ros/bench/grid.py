"""A grid of tasks, camera changes, methods and seeds, and the evaluation job of each cell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Annotated, Any

from pes_ros.bench.jobs import AnchorJob, CollectionJob, EvaluationJob, RelinkJob, TrainingJob
from pes_ros.bench.protocols import (
    BENCHMARK_TASKS,
    CAMERA_CHANGES,
    FIRST_TEST_SEED,
    PAPER_CHANGES,
    PAPER_TASKS,
    PROTOCOLS,
    BenchmarkProtocol,
    create_changed_cameras,
    get_clean_cameras,
)
from pes_ros.bench.results import BASE, BLIND, BOTH, NO_SWAP, NONE, GridCell
from pes_ros.config.rig import SimSettings
from pes_ros.data.anchors.selection import AnchorSettings
from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.registry import METHODS
from pes_ros.validation.field_types import Choices, Interval, PositiveInt
from pes_ros.validation.parser import parse_value, validate_fields
from pes_ros.vision.preprocessing import Camera

_SEEDS_PER_DATASET = 10_000
_MAX_SEED = SimSettings.seed // (2 * _SEEDS_PER_DATASET) - 1
"""With a higher seed, demonstrations would use the initial states of the evaluation."""
_TRAINING_METHODS = {"devin": "whitened"}
"""For a method whose training is identical to another's, the method whose networks it reuses."""


@dataclass(frozen=True)
class BenchmarkGrid:
    """The cells to evaluate: every combination of task, change, method and seed."""

    protocol: Annotated[str, Choices(PROTOCOLS)] = "strict"
    """`strict` trains the two policies independently, on random initial states. `paper` follows
    the paper as closely as its description allows."""
    task: tuple[Annotated[str, Choices(BENCHMARK_TASKS)], ...] = PAPER_TASKS
    """The tasks."""
    change: tuple[Annotated[str, Choices(CAMERA_CHANGES)], ...] = PAPER_CHANGES
    """The camera changes."""
    method: tuple[Annotated[str, Choices(METHODS)], ...] = (TrainingConfig.method, "devin")
    """The stitching methods. The first also gets the no-swap and blind controls, and the videos."""
    seed: tuple[Annotated[int, Interval(ge=0, le=_MAX_SEED)], ...] = (0,)
    """Each value selects another pair of training seeds, with other demonstrations."""
    episodes: PositiveInt = 50
    """The number of evaluation episodes for each slot of a cell."""
    development: bool = False
    """Evaluate on the development initial states, which are for tuning, and not the test ones."""
    demonstrations: Annotated[int, Interval(ge=1, le=_SEEDS_PER_DATASET)] | None = None
    """The number of demonstrations per policy. By default, the protocol's number for the task."""
    controls: bool = True
    """Also evaluate the no-swap and blind controls."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if not (self.task and self.change and self.method and self.seed):
            raise PesError("A grid needs at least one `task`, `change`, `method` and `seed`.")

    def create_evaluation_jobs(
        self, training_overrides: Mapping[str, Any]
    ) -> dict[GridCell, EvaluationJob]:
        """Return each cell's job. `training_overrides` replace the protocol's training settings."""
        jobs: dict[GridCell, EvaluationJob] = {}
        for task, seed in product(self.task, self.seed):
            jobs.update(GridBlock(self, task, seed, training_overrides).create_evaluation_jobs())
        return jobs


@dataclass(frozen=True)
class GridBlock:
    """The cells of one task and seed: a base policy on clean cameras, and a donor per change."""

    grid: BenchmarkGrid
    task: str
    seed: int
    training_overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def _protocol(self) -> BenchmarkProtocol:
        return PROTOCOLS[self.grid.protocol]

    def create_evaluation_jobs(self) -> Iterator[tuple[GridCell, EvaluationJob]]:
        """Yield the cells of the base policies, of the stitched policies and of the controls."""
        methods = self.grid.method
        cameras = get_clean_cameras()
        for method in dict.fromkeys(methods):
            # Methods that share their networks share a base cell.
            if method == methods[0] or _TRAINING_METHODS.get(method) not in methods:
                cell = self._create_cell(NONE, BASE, NONE, method)
                yield cell, self._create_base_evaluation(method, cameras)
        for change, method, slot in product(self.grid.change, methods, cameras):
            cell = self._create_cell(change, method, slot, method)
            yield cell, self.create_stitched_job(change, method, slot)
        if self.grid.controls:
            yield from self._create_control_jobs(methods[0])

    def create_stitched_job(self, change: str, method: str, slot: str) -> EvaluationJob:
        """Return the job in which `slot` has the changed camera and the donor's encoder."""
        changed_cameras = create_changed_cameras(self.task, change)
        cameras = {**get_clean_cameras(), slot: changed_cameras[slot]}
        donor_job = self._create_policy_job(method, changed_cameras, is_donor=True)
        job = self._create_base_evaluation(method, cameras)
        return replace(job, slot=slot, donor_job=donor_job)

    def _create_control_jobs(self, method: str) -> Iterator[tuple[GridCell, EvaluationJob]]:
        cameras = get_clean_cameras()
        for change, slot in product(self.grid.change, cameras):
            cell = self._create_cell(change, NO_SWAP, slot, method)
            stitched_job = self.create_stitched_job(change, method, slot)
            yield cell, replace(stitched_job, slot="", donor_job=None)
        clean_job = self._create_base_evaluation(method, cameras)
        for slot in cameras:
            cell = self._create_cell(NONE, BLIND, slot, method)
            yield cell, replace(clean_job, blind_slots=(slot,))
        blind_job = self._create_training_job(
            TrainingConfig.method, cameras, is_donor=False, is_blind=True
        )
        yield self._create_cell(NONE, BLIND, BOTH, method), replace(clean_job, base_job=blind_job)

    def _create_cell(self, change: str, method: str, slot: str, trained_as: str) -> GridCell:
        return GridCell(
            protocol=self.grid.protocol,
            task=self.task,
            change=change,
            method=method,
            slot=slot,
            seed=self.seed,
            trained_as=trained_as,
        )

    def _create_base_evaluation(self, method: str, cameras: Mapping[str, Camera]) -> EvaluationJob:
        first_seed = SimSettings.seed if self.grid.development else FIRST_TEST_SEED
        return EvaluationJob(
            task=self._protocol.get_task_name(self.task),
            initial_state_seeds=range(first_seed, first_seed + self.grid.episodes),
            base_job=self._create_policy_job(method, get_clean_cameras(), is_donor=False),
            cameras=tuple(cameras.items()),
        )

    def _create_policy_job(
        self, method: str, cameras: Mapping[str, Camera], is_donor: bool
    ) -> TrainingJob | RelinkJob:
        if method not in _TRAINING_METHODS:
            return self._create_training_job(method, cameras, is_donor)
        training_job = self._create_training_job(_TRAINING_METHODS[method], cameras, is_donor)
        return RelinkJob(training_job, training_job.anchor_job, method)

    def _create_training_job(
        self, method: str, cameras: Mapping[str, Camera], is_donor: bool, is_blind: bool = False
    ) -> TrainingJob:
        protocol = self._protocol
        base_seed = 2 * self.seed
        seed = base_seed + 1 if is_donor and protocol.trains_independently else base_seed
        grid_settings = {"method": method, "seed": seed, "blind": is_blind}
        conflicts = sorted(grid_settings.keys() & self.training_overrides.keys())
        if conflicts:
            raise PesError(f"The grid sets {', '.join(conflicts)}, which cannot be overridden.")
        settings = {
            **protocol.overrides,
            **protocol.budgets[self.task].overrides,
            **self.training_overrides,
            **grid_settings,
        }
        anchor_settings = AnchorSettings(protocol.anchor_count)
        return TrainingJob(
            collection_job=self._create_collection_job(seed),
            anchor_job=AnchorJob(self._create_collection_job(base_seed), anchor_settings),
            cameras=tuple(cameras.items()),
            config=parse_value(TrainingConfig, settings),
        )

    def _create_collection_job(self, dataset_index: int) -> CollectionJob:
        count = self.grid.demonstrations or self._protocol.budgets[self.task].demonstration_count
        first_seed = dataset_index * _SEEDS_PER_DATASET
        task_name = self._protocol.get_task_name(self.task)
        return CollectionJob(task_name, range(first_seed, first_seed + count))
