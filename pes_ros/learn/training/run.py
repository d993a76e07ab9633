"""One training run with resolved cameras and anchors, from datasets to checkpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pes_ros.data.anchors.anchor_set import AnchorImages, AnchorSet
from pes_ros.data.episodes.dataset import find_reference_episode, list_datasets
from pes_ros.data.samples.training_set import TrainingSet, load_training_set
from pes_ros.data.samples.views import RenderFunction
from pes_ros.data.splits import split_training_set
from pes_ros.errors import PesError
from pes_ros.learn.adaptation.fallback import train_fallbacks
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.export import count_valid_anchors, export_policy
from pes_ros.learn.checkpoints.provenance import describe_versions
from pes_ros.learn.checkpoints.relink import relink_policy
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.language.instructions import InstructionEmbeddings
from pes_ros.learn.language.text_models import load_sentence_model, write_text_encoder
from pes_ros.learn.monitoring.pipeline import train_monitors
from pes_ros.learn.registry import METHODS
from pes_ros.learn.sharing.bundle import PolicyBundle
from pes_ros.learn.training.bc_trainer import BehaviorCloningTrainer
from pes_ros.learn.training.trainer import ResumableRun, compute_run_id
from pes_ros.learn.training.weight_init import (
    PretrainedInfo,
    match_pretrained_config,
    read_pretrained_checkpoint,
)
from pes_ros.runtime.policy_checkpoints import (
    DECODER,
    FALLBACK_DIRECTORY,
    PolicyCheckpoints,
    get_checkpoint_path,
    get_fallback_path,
    get_frame_store_path,
)
from pes_ros.runtime.text_encoder import TEXT_ENCODER_FILE_NAME
from pes_ros.system.atomic_io import write_files_atomically
from pes_ros.system.outputs import describe_overwrite_remedy
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera

STATE_FILE_NAME = "training.state"
_FALLBACK_STATE_FILE_NAME = "fallback.state"
LOGS_DIRECTORY_NAME = "logs"
_MIN_VISIBLE_ANCHOR_COUNT = 2


def run_training(
    dataset: Path | Sequence[Path],
    out: Path,
    cameras: Mapping[str, Camera],
    anchors: AnchorSet,
    config: TrainingConfig,
    render: RenderFunction,
    overwrite: bool = False,
    source_datasets: Sequence[Path] = (),
    bundle: PolicyBundle | None = None,
) -> dict[str, Any]:
    """Train a policy into the directory `out`, and return its checkpoints' provenance.

    A run with the same data and settings is resumed if it was interrupted, and is not repeated if
    it has finished. The files of `bundle` are written together with the checkpoints.
    """
    pretrained = read_pretrained_checkpoint(config)
    if pretrained:
        config = match_pretrained_config(config, pretrained, cameras)
    text_encoder = None
    if config.language or source_datasets:
        text_encoder = load_sentence_model(config.language_model)
        config = replace(
            config,
            language=True,
            language_model=text_encoder.info.name,
            instruction_width=text_encoder.info.width,
        )
    elif config.task_weight:
        raise PesError("`task_weight` is for a language-conditioned policy. Set `language`.")
    requested_config = config
    anchor_images = anchors.get_encoder_images(cameras, render)
    _require_visible_anchors(anchor_images, anchors.info.count, config)

    out.mkdir(parents=True, exist_ok=True)
    info = find_reference_episode(list_datasets(dataset)[0]).info
    max_chunk_length = config.resolve_chunk_length(info.robot, info.rate_hz).action_count
    training_set = load_training_set(
        dataset, cameras, max_chunk_length, render, out, config.keep_idle, source_datasets
    )
    _require_same_task(training_set, anchors)
    frame_count = len(training_set.states)
    config = config.resolve_for_dataset(
        frame_count, training_set.is_scripted, is_joint_space=bool(info.robot.joints)
    ).resolve_chunk_length(info.robot, info.rate_hz)
    action_chunks = training_set.action_chunks[:, : config.action_count]
    training_set = replace(training_set, action_chunks=action_chunks)
    provenance: dict[str, Any] = {"data_sha256": training_set.digest, "config": asdict(config)}
    if pretrained:
        provenance["pretraining"] = pretrained.parse_info(PretrainedInfo).provenance
    run_id = compute_run_id(provenance, anchors.hash, cameras)

    if finished_policy := _load_finished_policy(out, run_id):
        stored_provenance = finished_policy.decoder.info.provenance
        if stored_provenance["valid_anchor_counts"] != count_valid_anchors(anchor_images):
            if not overwrite:
                raise PesError(
                    f"{out} holds these networks, linked to other replays of the anchors. Set "
                    "`overwrite` to link them to these replays, which takes seconds."
                )
            print_status(f"{out} already holds these networks. Linking them to the new replays.")
            relink_policy(finished_policy, anchors, config, render, out)
            if bundle:
                bundle.write(out, requested_config)
            return stored_provenance
        if not overwrite:
            print_status(f"{out} already holds this policy.")
            if bundle:
                bundle.write(out, requested_config, keep_existing=True)
            return stored_provenance
    if not overwrite:
        _require_no_other_policy(out, list(cameras), bundle)

    calibrations = _calibrate_encoders(training_set)
    instructions = None
    if text_encoder:
        instructions = InstructionEmbeddings.from_tasks(
            text_encoder.info.model_id, text_encoder, training_set.tasks, anchors
        )
    elif len(training_set.tasks) > 1:
        print_status(
            f"The episodes have {len(training_set.tasks)} task texts, which only a "
            "language-conditioned policy can distinguish. See the `language` setting."
        )
    trainer = BehaviorCloningTrainer(
        training_set, anchor_images, anchors.info.count, config, instructions
    )
    logs_directory = out / LOGS_DIRECTORY_NAME
    run = ResumableRun(run_id, out / STATE_FILE_NAME, logs_directory, overwrite)
    # The first state identifies the run, so a fallback state of another run is simply discarded.
    fallback_run = ResumableRun(
        run_id, out / _FALLBACK_STATE_FILE_NAME, logs_directory / FALLBACK_DIRECTORY, overwrite=True
    )
    trainer.fit(run)
    provenance |= {"run": run_id, **_summarize_run(trainer, training_set, config)}
    spare_slots = trainer.find_spare_slots()
    has_frame_store = config.fallback and not config.blind
    with write_files_atomically(out) as temporary_directory:
        if text_encoder:
            write_text_encoder(text_encoder, temporary_directory)
        if bundle:
            bundle.write(temporary_directory, requested_config)
        export_policy(
            trainer.model,
            config,
            cameras=cameras,
            anchors=anchors,
            anchor_images=anchor_images,
            calibrations=calibrations,
            source=training_set.info,
            provenance=provenance,
            output_directory=temporary_directory,
            instructions=instructions,
            joint_ranges=_compute_joint_ranges(training_set),
            spare_slots=spare_slots,
        )
        if config.trains_fallbacks:
            train_fallbacks(
                temporary_directory,
                training_set,
                trainer.sampler,
                anchor_images,
                config,
                fallback_run,
            )
        if has_frame_store:
            trainer.sampler.create_frame_store().save(temporary_directory, run_id)
        train_monitors(temporary_directory, training_set, config)
        # The newest file is moved last, and the decoder's presence marks a finished run.
        get_checkpoint_path(temporary_directory, DECODER).touch()
    if not config.trains_fallbacks:
        # They would belong to the policy that has just been overwritten.
        for slot in cameras:
            get_fallback_path(out, slot).unlink(missing_ok=True)
    if not has_frame_store:
        get_frame_store_path(out).unlink(missing_ok=True)
    for finished_run in (fallback_run, run):
        finished_run.state_path.unlink(missing_ok=True)
    return provenance


def _require_visible_anchors(
    anchor_images: Mapping[str, AnchorImages], anchor_count: int, config: TrainingConfig
) -> None:
    needs_all = METHODS[config.method](config, anchor_count).training_anchor_count > 0
    min_count = anchor_count if needs_all else min(anchor_count, _MIN_VISIBLE_ANCHOR_COUNT)
    for slot, images in anchor_images.items():
        visible_count = images.valid_mask[:anchor_count].sum()
        if visible_count < min_count:
            alternative = ", or use the method whitened" if needs_all else ""
            raise PesError(
                f"The {slot} camera has images of {visible_count} of {anchor_count} anchors, too "
                f"few for the method {config.method}. Replay more episodes{alternative}."
            )


def _require_same_task(training_set: TrainingSet, anchors: AnchorSet) -> None:
    if training_set.info.sim_task != anchors.info.sim_task:
        raise PesError(
            f"The anchors show {anchors.info.sim_task or 'a real rig'} and the dataset shows "
            f"{training_set.info.sim_task or 'a real rig'}. Use anchors of the same task."
        )


def _require_no_other_policy(out: Path, slots: Sequence[str], bundle: PolicyBundle | None) -> None:
    paths = [get_checkpoint_path(out, name) for name in (DECODER, *slots)]
    paths += [out / TEXT_ENCODER_FILE_NAME, *(get_fallback_path(out, slot) for slot in slots)]
    existing_names = [str(path.relative_to(out)) for path in paths if path.exists()]
    if bundle:
        existing_names += bundle.find_conflicts(out)
    if existing_names:
        raise PesError(
            f"{out} holds another policy's {', '.join(existing_names)}. "
            f"{describe_overwrite_remedy()}"
        )


def _load_finished_policy(out: Path, run_id: str) -> PolicyCheckpoints | None:
    """Return the policy in `out`, if the run `run_id` produced it."""
    try:
        policy = PolicyCheckpoints({DECODER: get_checkpoint_path(out, DECODER)})
    except PesError:
        return None
    return policy if policy.decoder.info.provenance.get("run") == run_id else None


def _calibrate_encoders(training_set: TrainingSet) -> dict[str, EncoderCalibration]:
    target_frames = slice(int((~training_set.source_domain_mask).sum()))
    episode_indices = training_set.episode_indices[target_frames]
    return {
        slot: EncoderCalibration.from_images(
            training_set.cameras[slot], images[target_frames], episode_indices
        )
        for slot, images in training_set.images.items()
    }


def _compute_joint_ranges(training_set: TrainingSet) -> dict[str, tuple[float, float]]:
    columns = zip(training_set.info.robot.joints, training_set.states.T, strict=False)
    return {name: (float(column.min()), float(column.max())) for name, column in columns}


def _summarize_run(
    trainer: BehaviorCloningTrainer, training_set: TrainingSet, config: TrainingConfig
) -> dict[str, Any]:
    error = trainer.compute_held_out_error()
    unit = training_set.action_space.distance_unit
    return {
        "episodes": len(training_set.episode_ids),
        "frames": len(training_set.states),
        "held_out_error": error,
        "distance_unit": unit,
        "held_out_error_m": error if unit == "m" else None,
        **split_training_set(training_set, config.held_out).to_provenance(),
        "device": trainer.device.type,
        **describe_versions(training_set.versions),
    }
