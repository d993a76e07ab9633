"""Export of trained networks to encoder and decoder checkpoints."""

from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.anchors.anchor_set import AnchorImages, AnchorSet
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.denoising import fit_denoiser
from pes_ros.learn.checkpoints.onnx_graphs import export_onnx_graph, to_storage_dtype
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.language.instructions import InstructionEmbeddings
from pes_ros.learn.methods.base import LatentProjection
from pes_ros.learn.networks.decoders import ActionDecoder
from pes_ros.learn.networks.encoders import ImageEncoder
from pes_ros.learn.networks.model import CameraBranch, PolicyNetwork
from pes_ros.learn.training.augmentation import center_crop, iterate_center_crops
from pes_ros.runtime.action_errors import ACTION_ERRORS_TENSOR, ActionErrors
from pes_ros.runtime.checkpoint import write_checkpoint
from pes_ros.runtime.decoder import MISSING_TENSOR_GROUP, DecoderInfo, get_latent_input_name
from pes_ros.runtime.encoder import EncoderInfo
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.runtime.signatures import LatentInterface
from pes_ros.vision.lenses.sampler import SEVERE_FAULTS
from pes_ros.vision.preprocessing import Camera


class _EncoderGraph(nn.Module):
    """Maps uncropped images to published latents."""

    def __init__(self, encoder: nn.Module, sender: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.sender = sender

    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        latents: Tensor = self.sender(self.encoder(center_crop(images), instructions))
        return latents


class _DecoderGraph(nn.Module):
    """Maps inputs of shape (1, width), or (1, history, width), to one relative chunk."""

    def __init__(
        self, decoder: ActionDecoder, projections: Sequence[LatentProjection], history: int
    ) -> None:
        super().__init__()
        self.decoder = decoder
        self.readers = nn.ParameterList(projection.reader for projection in projections)
        self.offsets = nn.ParameterList(projection.offset for projection in projections)
        self._history = history

    def forward(self, state: Tensor, *latents: Tensor) -> Tensor:
        slot_features = [
            latent @ reader + offset
            for latent, reader, offset in zip(latents, self.readers, self.offsets, strict=True)
        ]
        parameters = self.decoder.compute_distribution_parameters(
            torch.cat(slot_features, -1).flatten(0, -2), state.flatten(0, -2), self._history
        )
        return self.decoder.decode_chunks(parameters[-1:])


@torch.no_grad()
def export_policy(
    model: PolicyNetwork,
    config: TrainingConfig,
    *,
    cameras: Mapping[str, Camera],
    anchors: AnchorSet,
    anchor_images: Mapping[str, AnchorImages],
    calibrations: Mapping[str, EncoderCalibration],
    source: EpisodeInfo | DecoderInfo,
    provenance: dict[str, Any],
    output_directory: Path,
    instructions: InstructionEmbeddings | None = None,
    joint_ranges: Mapping[str, tuple[float, float]] | None = None,
    spare_slots: Collection[str] = (),
) -> None:
    """Write an encoder checkpoint for each slot, and then the decoder checkpoint.

    `source` gives the robot, the control rate and the task text. The decoder can run without
    the cameras of `spare_slots`. `model` is moved to the CPU, and its matrices are rounded to
    float16.
    """
    model.cpu().eval()
    # Round first, so that the anchors are embedded with exactly the stored weights.
    rounded_weights = _get_stored_weights(model, prefix="")
    model.load_state_dict({name: torch.tensor(array) for name, array in rounded_weights.items()})
    provenance = {**provenance, "valid_anchor_counts": count_valid_anchors(anchor_images)}
    anchor_instructions = instructions.anchor_embeddings if instructions else None

    projections = []
    interfaces = {}
    decoder_inputs = {"state": model.decoder.state_mean[None]}
    decoder_tensors = _get_stored_weights(model.decoder)
    for slot, branch in model.branches.items():
        projection, probe_latents, tensors = _export_branch(
            branch, anchor_images[slot], anchors.info.count, anchor_instructions, config
        )
        tensors |= calibrations[slot].to_tensors()
        interfaces[slot] = LatentInterface(
            method=config.method,
            anchor_set=anchors.hash,
            width=probe_latents.shape[1],
            image_size_px=cameras[slot].image_size_px,
            text_encoder_id=instructions.text_encoder_id if instructions else "",
            instruction_width=config.instruction_width if instructions else 0,
        )
        encoder_info = EncoderInfo(slot, interfaces[slot], cameras[slot], provenance)
        encoder_path = get_checkpoint_path(output_directory, slot)
        write_checkpoint(encoder_path, "encoder", encoder_info, tensors)
        projections.append(projection)
        decoder_inputs[get_latent_input_name(slot)] = probe_latents[:1]
        decoder_tensors[f"reader/{slot}"] = _to_latent_dtype(projection.reader, branch)
        decoder_tensors[f"probes/{slot}"] = (probe_latents @ projection.reader).numpy()
        if slot in spare_slots:
            zero_feature_latent = -projection.offset @ torch.linalg.pinv(projection.reader)
            decoder_tensors[f"{MISSING_TENSOR_GROUP}/{slot}"] = zero_feature_latent.numpy()

    if instructions:
        target_embeddings = instructions.task_embeddings[: len(instructions.texts)]
        decoder_tensors["instructions"] = target_embeddings.numpy()
    decoder_info = DecoderInfo(
        slots=interfaces,
        robot=source.robot,
        rate_hz=source.rate_hz,
        chunk_length=config.action_count,
        task_text=source.task_text,
        provenance=provenance,
        history_length=config.history_length,
        instructions=instructions.texts if instructions else (),
        joint_ranges=dict(joint_ranges or {}),
    )
    decoder_tensors["onnx"] = export_onnx_graph(
        _DecoderGraph(model.decoder, projections, config.history_length),
        {
            name: values.expand(1, *decoder_info.history_shape, -1)
            for name, values in decoder_inputs.items()
        },
    )
    decoder_path = get_checkpoint_path(output_directory, DECODER)
    write_checkpoint(decoder_path, "decoder", decoder_info, decoder_tensors)


@torch.no_grad()
def export_adapted_encoder(
    encoder: ImageEncoder,
    head: nn.Module,
    *,
    projection: LatentProjection,
    probe_features: Tensor,
    images: ImageArray,
    instructions: Tensor | None,
    info: EncoderInfo,
    calibration: EncoderCalibration,
    path: Path,
    action_errors: ActionErrors | None = None,
) -> None:
    """Write the checkpoint of an adapted encoder, whose `head` predicts decoder features.

    The encoder publishes the minimum-norm latent that `projection` maps to those features.
    `probe_features` are decoder features minus `projection.offset`. The training `images` and
    their `instructions` calibrate int8 quantization.
    """
    pseudoinverse = torch.linalg.pinv(projection.reader.cpu())
    sender = nn.Linear(*pseudoinverse.shape)
    sender.load_state_dict(
        {"weight": pseudoinverse.T, "bias": -projection.offset.cpu() @ pseudoinverse}
    )
    network = nn.Sequential(OrderedDict(encoder=encoder, head=head)).cpu()
    samples = {"image": torch.from_numpy(images)}
    if instructions is not None:
        samples["instruction"] = instructions.cpu()
    tensors = {
        "onnx": _export_encoder_graph(encoder, nn.Sequential(head, sender), samples),
        "probe_vectors": to_storage_dtype((probe_features @ pseudoinverse).numpy()),
        **_get_stored_weights(network),
        **calibration.to_tensors(),
    }
    if action_errors:
        tensors[ACTION_ERRORS_TENSOR] = action_errors.to_array()
    write_checkpoint(path, "encoder", info, tensors)


def count_valid_anchors(anchor_images: Mapping[str, AnchorImages]) -> dict[str, int]:
    """Return, by slot, the number of anchors and probes of which the camera has an image."""
    return {slot: int(images.valid_mask.sum()) for slot, images in anchor_images.items()}


def _export_branch(
    branch: CameraBranch,
    anchor_images: AnchorImages,
    anchor_count: int,
    instructions: Tensor | None,
    config: TrainingConfig,
) -> tuple[LatentProjection, Tensor, dict[str, Array]]:
    """Return the branch's projection, its probes' latents and its checkpoint's tensors."""
    images = torch.from_numpy(anchor_images.images)
    valid_mask = torch.from_numpy(anchor_images.valid_mask)
    batches = iterate_center_crops(images, instructions)
    embeddings = torch.cat([branch.encoder(*batch) for batch in batches]) * valid_mask[:, None]
    anchor_embeddings, probe_embeddings = embeddings.tensor_split([anchor_count])
    projection = branch.method.build_projection(anchor_embeddings, valid_mask[:anchor_count])
    samples = {"image": images[valid_mask]}
    if instructions is not None:
        samples["instruction"] = instructions[valid_mask]
    sender = projection.sender
    if config.faults == "severe":
        denoiser = fit_denoiser(
            branch.encoder, samples["image"].numpy(), samples.get("instruction"), SEVERE_FAULTS
        )
        sender = nn.Sequential(denoiser, sender)
    probe_latents = sender(probe_embeddings) * valid_mask[anchor_count:, None]
    tensors = {
        "onnx": _export_encoder_graph(branch.encoder, sender, samples),
        "anchor_embeddings": to_storage_dtype(anchor_embeddings.numpy()),
        "probe_embeddings": to_storage_dtype(probe_embeddings.numpy()),
        "probe_vectors": _to_latent_dtype(probe_latents, branch),
        **_get_stored_weights(branch),
    }
    return projection, probe_latents, tensors


def _export_encoder_graph(
    encoder: ImageEncoder, sender: nn.Module, samples: Mapping[str, Tensor]
) -> Array:
    int8_submodule = f"encoder.{encoder.int8_submodule}" if encoder.int8_submodule else ""
    return export_onnx_graph(_EncoderGraph(encoder, sender), samples, int8_submodule)


def _to_latent_dtype(values: Tensor, branch: CameraBranch) -> Array:
    array = values.detach().numpy()
    # Cosine similarities all lie near 1, where float16 would round their differences away.
    return array if branch.method.training_anchor_count else to_storage_dtype(array)


def _get_stored_weights(module: nn.Module, prefix: str = "weights/") -> dict[str, Array]:
    state = module.state_dict()
    return {prefix + name: to_storage_dtype(tensor.numpy()) for name, tensor in state.items()}
