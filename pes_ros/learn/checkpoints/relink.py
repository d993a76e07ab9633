"""Export of a trained policy's networks for other anchor images or another method."""

from dataclasses import asdict
from pathlib import Path

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.samples.training_set import DomainTask
from pes_ros.data.samples.views import RenderFunction
from pes_ros.learn.adaptation.fallback import relink_fallbacks
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.export import export_policy
from pes_ros.learn.checkpoints.restore import restore_model
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.language.instructions import InstructionEmbeddings
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.system.atomic_io import write_files_atomically


def relink_policy(
    policy: PolicyCheckpoints,
    anchors: AnchorSet,
    config: TrainingConfig,
    render: RenderFunction,
    output_directory: Path,
) -> None:
    """Export the networks of `policy` again, for `anchors` and `config.method`."""
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    decoder = policy.decoder
    instructions = None
    if decoder.info.instructions:
        tasks = [DomainTask(text, is_source_domain=False) for text in decoder.info.instructions]
        instructions = InstructionEmbeddings.from_tasks(
            decoder.text_encoder_id, decoder.embed_text, tasks, anchors
        )
    anchor_images = anchors.get_encoder_images(cameras, render)
    with write_files_atomically(output_directory) as temporary_directory:
        export_policy(
            restore_model(policy, config),
            config,
            cameras=cameras,
            anchors=anchors,
            anchor_images=anchor_images,
            calibrations={
                slot: EncoderCalibration.from_encoder(encoder)
                for slot, encoder in policy.encoders.items()
            },
            source=decoder.info,
            provenance={**decoder.info.provenance, "config": asdict(config)},
            output_directory=temporary_directory,
            instructions=instructions,
            joint_ranges=decoder.info.joint_ranges,
            spare_slots=decoder.missing_latents,
        )
        relink_fallbacks(decoder.path.parent, temporary_directory, anchor_images)
