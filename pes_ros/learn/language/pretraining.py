"""Pretraining of domain-invariant encoders on two domains' frame descriptions (Lang4Sim2Real)."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from pes_ros.core.array_types import Array
from pes_ros.data.samples.training_set import TrainingSet, load_training_set
from pes_ros.data.splits import split_training_set
from pes_ros.errors import PesError
from pes_ros.learn.checkpoints.provenance import describe_versions
from pes_ros.learn.config import PretrainingConfig, TrainingConfig
from pes_ros.learn.host_state import preserve_host_state
from pes_ros.learn.language.objectives import LanguageDistanceLoss, LanguageRegressionLoss
from pes_ros.learn.language.text_models import compute_bleurt_scores, load_sentence_model
from pes_ros.learn.networks.encoders import create_encoder
from pes_ros.learn.training.augmentation import RandomCropper, iterate_center_crops
from pes_ros.learn.training.cameras import CameraSelection
from pes_ros.learn.training.precision import enable_autocast, select_device
from pes_ros.learn.training.trainer import ResumableRun, Trainer, compute_run_id
from pes_ros.learn.training.weight_init import PRETRAINED_KIND, PretrainedInfo
from pes_ros.runtime.checkpoint import write_checkpoint
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.system.outputs import reserve_output_file

_MAX_COMPARED_FRAME_COUNT = 1000


class LanguagePretrainer(Trainer):
    """Creates an encoder for each slot, and fits it to the descriptions in `training_set`."""

    description = "Pretraining"

    def __init__(self, training_set: TrainingSet, config: PretrainingConfig) -> None:
        device = select_device()
        self._training_set = training_set
        self._config = config
        frame_texts = [span.text for span in training_set.label_spans]
        descriptions, self._description_indices = np.unique(frame_texts, return_inverse=True)
        held_out_mask = split_training_set(training_set).held_out_mask
        self._held_out_indices = np.flatnonzero(held_out_mask)
        self._source_indices = np.flatnonzero(training_set.source_domain_mask)
        self._target_indices = np.flatnonzero(~training_set.source_domain_mask & ~held_out_mask)
        self._croppers = {
            slot: RandomCropper(images, config.lighting, device)
            for slot, images in training_set.images.items()
        }
        targets = self._compute_language_targets(descriptions)

        torch.manual_seed(config.seed)
        encoder_config = TrainingConfig(encoder=config.encoder)
        self.encoders = {
            slot: create_encoder(camera, encoder_config)
            for slot, camera in training_set.cameras.items()
        }
        self._objectives = {
            slot: LanguageRegressionLoss(encoder.pooled_width, targets)
            if config.objective == "regression"
            else LanguageDistanceLoss(targets)
            for slot, encoder in self.encoders.items()
        }
        module = nn.ModuleList([*self.encoders.values(), *self._objectives.values()]).to(device)
        super().__init__(module, config.learning_rate, config.steps, config.seed)

    def compute_loss(self, step: int) -> Tensor:
        rng = np.random.default_rng([self._config.seed, step])
        domain_batch_size = self._config.batch_size // 2
        source_indices = rng.choice(self._source_indices, domain_batch_size)
        target_indices = rng.choice(self._target_indices, domain_batch_size)
        indices = np.concatenate([source_indices, target_indices])
        description_indices = torch.from_numpy(self._description_indices[indices]).to(self.device)
        losses = []
        for slot, objective in self._objectives.items():
            features = self._compute_features(slot, self._croppers[slot](indices, rng))
            losses.append(objective(*features.chunk(2), *description_indices.chunk(2)))
        return torch.stack(losses).mean()

    @torch.no_grad()
    def compute_stage_agreement(self, slot: str) -> float | None:
        """Return the fraction of held-out frames whose nearest source frame has the same stage."""
        if not len(self._held_out_indices):
            return None
        source_indices = _subsample_indices(self._source_indices)
        target_indices = _subsample_indices(self._held_out_indices)
        source_features = self._compute_unit_features(slot, source_indices)
        target_features = self._compute_unit_features(slot, target_indices)
        similarities = target_features @ source_features.T
        nearest_indices = source_indices[similarities.argmax(1).cpu().numpy()]
        stages = np.array([span.stage for span in self._training_set.label_spans])
        return round(float(np.mean(stages[nearest_indices] == stages[target_indices])), 3)

    def _compute_unit_features(self, slot: str, indices: Array) -> Tensor:
        images = torch.from_numpy(self._training_set.images[slot][indices])
        batches = iterate_center_crops(images, None)
        return normalize(torch.cat([self._compute_features(slot, crops) for crops, _ in batches]))

    def _compute_features(self, slot: str, crops: Tensor) -> Tensor:
        with enable_autocast(self.device):
            return self.encoders[slot].compute_pooled_features(crops.to(self.device)).float()

    def _compute_language_targets(self, descriptions: Array) -> Tensor:
        """Return the embeddings for regression, or the cross-domain similarities for distance."""
        config = self._config
        source_indices = np.unique(self._description_indices[self._source_indices])
        target_indices = np.unique(self._description_indices[self._target_indices])
        if config.similarity == "bleurt":
            cross_domain_scores = compute_bleurt_scores(
                config.bleurt_model,
                descriptions[source_indices].tolist(),
                descriptions[target_indices].tolist(),
            )
        else:
            text_encoder = load_sentence_model(config.language_model)
            embeddings = np.array([text_encoder(text) for text in descriptions.tolist()])
            if config.objective == "regression":
                return torch.from_numpy(embeddings)
            cross_domain_scores = embeddings[source_indices] @ embeddings[target_indices].T
        scores = np.full((len(descriptions), len(descriptions)), np.nan, np.float32)
        scores[np.ix_(source_indices, target_indices)] = cross_domain_scores
        return torch.from_numpy(scores)


def _subsample_indices(indices: Array) -> Array:
    return indices[:: 1 + len(indices) // _MAX_COMPARED_FRAME_COUNT]


def pretrain_encoders(
    datasets: Sequence[Path],
    source_datasets: Sequence[Path],
    selection: CameraSelection,
    config: PretrainingConfig,
    out: Path,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write an encoder for each slot to `out`, and return their provenance.

    An interrupted run with the same data and settings is resumed.
    """
    if not source_datasets:
        raise PesError("Pretraining needs two domains. Set `source` to the simulator's dataset.")
    with (
        preserve_host_state(),
        reserve_output_file(out, overwrite=overwrite, suffixes=[".safetensors"]) as out,
    ):
        training_set = load_training_set(
            datasets,
            selection.resolve_cameras(datasets),
            chunk_length=1,
            render=render_on_demand,
            scratch_directory=out.parent,
            source_datasets=source_datasets,
            load_labels=True,
        )
        return _run_pretraining(training_set, config, out, overwrite)


def _run_pretraining(
    training_set: TrainingSet, config: PretrainingConfig, out: Path, overwrite: bool
) -> dict[str, Any]:
    cameras = training_set.cameras
    provenance: dict[str, Any] = {"data_sha256": training_set.digest, "config": asdict(config)}
    trainer = LanguagePretrainer(training_set, config)
    state_path = out.with_name(f"{out.name}.state")
    run_id = compute_run_id(provenance, cameras)
    trainer.fit(ResumableRun(run_id, state_path, out.with_suffix(".logs"), overwrite))

    if config.objective == "distance":
        model_name = config.bleurt_model if config.similarity == "bleurt" else config.language_model
        provenance["similarity"] = f"{config.similarity} by {model_name}"
    source_mask = training_set.source_domain_mask
    provenance |= {
        "frames": {"source": int(source_mask.sum()), "target": int((~source_mask).sum())},
        "labels": sorted(training_set.label_sources),
        "stage_agreement": {slot: trainer.compute_stage_agreement(slot) for slot in cameras},
        **describe_versions(training_set.versions),
    }
    tensors = {
        f"{slot}/{name}": weight.cpu().numpy()
        for slot, encoder in trainer.encoders.items()
        for name, weight in encoder.state_dict().items()
    }
    info = PretrainedInfo(
        cameras=dict(cameras),
        encoder=config.encoder,
        feature_width=TrainingConfig.feature_width,
        provenance=provenance,
    )
    write_checkpoint(out, PRETRAINED_KIND, info, tensors)
    state_path.unlink(missing_ok=True)
    return provenance
