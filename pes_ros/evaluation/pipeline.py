"""The evaluation workflow behind `evaluate_policy` and `pes eval`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import overload

from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.config.monitor import MONITOR_OFF, MonitorMode
from pes_ros.config.rig import SimSettings
from pes_ros.errors import PesError, require_known
from pes_ros.evaluation.fault_plan import FaultPlan, OffsetFunction
from pes_ros.evaluation.results import OfflineResult, SimulationResult
from pes_ros.evaluation.runner import EvaluationRunner
from pes_ros.runtime.compatibility import require_compatibility
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.system.paths import expand_user
from pes_ros.validation.field_types import NonNegativeInt, PositiveInt
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.camera_overrides import override_cameras
from pes_ros.vision.faults.viewpoint import OffsetArgument

DEFAULT_EPISODE_COUNT = 100


@overload
def evaluate_policy(
    policy: str | Path,
    *,
    task: str,
    dataset: None = None,
    episodes: int = ...,
    encoder: Mapping[str, str | Path] | None = ...,
    lens: Mapping[str, str] | None = ...,
    overlay: Mapping[str, str | Path] | None = ...,
    camera_offset: Mapping[str, OffsetArgument | OffsetFunction] | None = ...,
    field_of_view_deg: Mapping[str, float] | None = ...,
    disconnect: Collection[str] = ...,
    fault_start_s: float = ...,
    recover: bool = ...,
    adapt: bool = ...,
    adaptation_steps: int = ...,
    view: Mapping[str, str] | None = ...,
    blind: Collection[str] = ...,
    monitor: MonitorMode | None = ...,
    instruction: str = ...,
    allow_misfit: bool = ...,
    workers: int | None = ...,
    seed: int = ...,
    max_steps: int | None = ...,
    config: str | Path | None = ...,
    video: str | Path | None = ...,
    overwrite: bool = ...,
) -> SimulationResult: ...


@overload
def evaluate_policy(
    policy: str | Path,
    *,
    task: None = None,
    dataset: str | Path,
    episodes: int = ...,
    encoder: Mapping[str, str | Path] | None = ...,
    lens: Mapping[str, str] | None = ...,
    overlay: Mapping[str, str | Path] | None = ...,
    camera_offset: Mapping[str, OffsetArgument | OffsetFunction] | None = ...,
    field_of_view_deg: Mapping[str, float] | None = ...,
    disconnect: Collection[str] = ...,
    fault_start_s: float = ...,
    recover: bool = ...,
    adapt: bool = ...,
    adaptation_steps: int = ...,
    view: Mapping[str, str] | None = ...,
    blind: Collection[str] = ...,
    monitor: MonitorMode | None = ...,
    instruction: str = ...,
    allow_misfit: bool = ...,
    workers: int | None = ...,
    seed: int = ...,
    keep_idle: bool = ...,
    include_trained: bool = ...,
    plot: str | Path | None = ...,
    overwrite: bool = ...,
) -> OfflineResult: ...


def evaluate_policy(
    policy: str | Path,
    *,
    task: str | None = None,
    dataset: str | Path | None = None,
    episodes: int = DEFAULT_EPISODE_COUNT,
    encoder: Mapping[str, str | Path] | None = None,
    lens: Mapping[str, str] | None = None,
    overlay: Mapping[str, str | Path] | None = None,
    camera_offset: Mapping[str, OffsetArgument | OffsetFunction] | None = None,
    field_of_view_deg: Mapping[str, float] | None = None,
    disconnect: Collection[str] = (),
    fault_start_s: float = 0.0,
    recover: bool = False,
    adapt: bool = False,
    adaptation_steps: int = LiveAdaptationSettings.steps,
    view: Mapping[str, str] | None = None,
    blind: Collection[str] = (),
    monitor: MonitorMode | None = None,
    instruction: str = "",
    allow_misfit: bool = False,
    workers: int | None = None,
    seed: int = SimSettings.seed,
    max_steps: int | None = None,
    config: str | Path | None = None,
    video: str | Path | None = None,
    keep_idle: bool = False,
    include_trained: bool = False,
    plot: str | Path | None = None,
    overwrite: bool = False,
) -> SimulationResult | OfflineResult:
    """Measure a policy's success rate in the simulator, or its action error on a dataset.

    Each encoder gets the view and the lens that it was trained with, unless `view` or `lens`
    names its slot.

    Args:
        policy: The policy directory, with a decoder and an encoder for each slot.
        task: The simulated task, such as "lift" or "robosuite:Door". Give it or `dataset`.
        dataset: A dataset directory. Only episodes that no checkpoint was trained on are scored.
        episodes: The number of simulated episodes, or the maximum number of recorded ones.
        encoder: By slot, a checkpoint that replaces the policy's encoder.
        lens: By slot, a lens effect as `NAME[:STRENGTH[:SEED]]`, such as "broken". The seed
            "random" gives each episode another instance, which the episode's seed determines.
        overlay: By slot, an RGBA image file that is stretched over each whole frame.
        camera_offset: By slot, the camera's offset from its mount: meters, then a rotation vector
            in degrees, with x right, y down and z forward. "random:METERS:DEGREES" gives each
            episode other directions, and a function gets each episode's seed. Episodes without
            simulator states take only a rotation, for which a camera with no recorded calibration
            is assumed to have a vertical field of view of 45 degrees.
        field_of_view_deg: By slot, another vertical field of view for a simulated camera.
        disconnect: Slots whose cameras send nothing.
        fault_start_s: The time in each episode at which the five faults above begin.
        recover: Enable all recovery that needs no operator: realignment, the policy's fallback
            encoders, and running without a camera.
        adapt: Adapt each damaged camera's encoder, as `encoder/adapt` does, from its live frames.
            It is swapped in when the faults begin. Episodes with equal faults share one
            adaptation, which needs PyTorch.
        adaptation_steps: With `adapt`: the number of optimizer steps.
        view: By slot, another recorded or simulated camera view.
        blind: Slots for which the decoder gets the encoder's mean latent instead of an image's.
        monitor: The response to a camera fault. By default the rig's, which is usually "hold".
        instruction: For a language-conditioned policy. By default, the task's or episode's text.
        allow_misfit: Run encoders that are incompatible with the decoder, as a baseline.
        workers: The number of worker processes. By default, up to one for each core.
        seed: The first episode's seed, for its simulated initial state and its random faults.
            Each further episode adds 1.
        max_steps: With `task`: the number of control periods after which an episode fails. By
            default, the task's own limit: 400 for "square", 200 for the other built-in tasks.
        config: With `task`: a rig file with a `sim` section. By default, the simulated Panda.
        video: With `task`: a video file (.mp4, .mkv or .mov) for all episodes, failures first,
            or a directory for one clip of each episode.
        keep_idle: With `dataset`: also score the demonstrator's pauses, which training excludes.
        include_trained: With `dataset`: also score the episodes that a checkpoint was trained on.
        plot: With `dataset`: a file (.png, .pdf or .svg) for a plot of the first episode's actions.
        overwrite: Replace an existing `video` or `plot`.

    Returns:
        A `SimulationResult` for `task`, or an `OfflineResult` for `dataset`.

    Raises:
        PesError: An argument or a file is invalid, an encoder is incompatible, the policy is for
            another robot or task, or an output exists.
    """
    if bool(task) == bool(dataset):
        raise PesError("Give either `task`, for the simulator, or `dataset`.")
    simulation_arguments = {
        "max_steps": max_steps is not None,
        "config": config,
        "video": video,
    }
    dataset_arguments = {"keep_idle": keep_idle, "include_trained": include_trained, "plot": plot}
    for name, is_given in (dataset_arguments if task else simulation_arguments).items():
        if is_given:
            raise PesError(f"`{name}` applies only with `{'dataset' if task else 'task'}`.")
    validate_argument("episodes", episodes, PositiveInt)
    validate_argument("workers", workers, PositiveInt | None)
    validate_argument("seed", seed, NonNegativeInt)
    validate_argument("max_steps", max_steps, PositiveInt | None)
    validate_argument("monitor", monitor, MonitorMode | None)
    validate_argument("instruction", instruction, str)
    validate_argument("recover", recover, bool)
    validate_argument("adapt", adapt, bool)
    validate_argument("adaptation_steps", adaptation_steps, PositiveInt)
    if not adapt and adaptation_steps != LiveAdaptationSettings.steps:
        raise PesError("`adaptation_steps` applies only with `adapt`.")
    if recover and monitor == MONITOR_OFF:
        raise PesError("`recover` needs the monitors, so `monitor` must not be off.")

    checkpoints = PolicyCheckpoints.from_directory(policy, encoder)
    _require_runnable_encoders(checkpoints, allow_misfit)
    blind_slots = (blind,) if isinstance(blind, str) else tuple(blind)
    for slot in blind_slots:
        require_known("slot", slot, checkpoints.encoders)
    faults = FaultPlan.from_arguments(
        checkpoints.encoders,
        lens=lens,
        overlay=overlay,
        camera_offset=camera_offset,
        field_of_view_deg=field_of_view_deg,
        disconnect=disconnect,
        fault_start_s=fault_start_s,
    )
    if dataset and seed != SimSettings.seed and not faults.is_random:
        raise PesError("`seed` applies only with `task`, or with a random fault.")
    if adapt and not faults.sample_faults(seed).damaged_slots:
        raise PesError("`adapt` needs a fault on a camera that sends frames, such as a `lens`.")
    trained_cameras = {slot: item.info.camera for slot, item in checkpoints.encoders.items()}
    evaluation = EvaluationRunner(
        checkpoints=checkpoints,
        cameras=override_cameras(trained_cameras, view),
        faults=faults,
        recover=recover,
        adaptation=LiveAdaptationSettings(steps=adaptation_steps) if adapt else None,
        first_seed=seed,
        blind_slots=blind_slots,
        monitor=monitor,
        instruction=instruction,
        episode_count=episodes,
        workers=workers,
        overwrite=overwrite,
    )
    if dataset:
        return evaluation.run_offline(expand_user(dataset), keep_idle, include_trained, plot)
    assert task
    return evaluation.run_simulation(task, max_steps, config, video)


def _require_runnable_encoders(checkpoints: PolicyCheckpoints, allow_misfit: bool) -> None:
    """Even with `allow_misfit`, refuse an encoder whose latent has the wrong length."""
    for slot, encoder in checkpoints.encoders.items():
        width = checkpoints.decoder.slot_specs[slot].interface.width
        if not allow_misfit or encoder.info.interface.width != width:
            require_compatibility(encoder, checkpoints.get_slot_context(slot))
