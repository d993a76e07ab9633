"""The fit of one slot's harm models to its samples."""

from collections.abc import Sequence

import numpy as np

from pes_ros.core.array_types import ImageArray
from pes_ros.learn.monitoring.regression import NO_CAUSE, DamageTrainer, HeadTrainer
from pes_ros.learn.monitoring.samples import FRAMES_PER_FAULT, HarmSamples
from pes_ros.runtime.monitor.cell_features import CELL_COUNT, SceneReference, extract_cell_features
from pes_ros.runtime.monitor.damage_features import (
    compute_cell_inputs,
    compute_damage,
    compute_z_scores,
    summarize_frame,
    summarize_images,
)
from pes_ros.runtime.monitor.harm_model import HarmModel
from pes_ros.runtime.monitor.perceptron import Perceptron

_CELLS_PER_FAULT = 100
_DAMAGE_STEPS_PER_FAULT = 0.25
_HEAD_STEPS_PER_FAULT = 0.5
_MIN_STEP_COUNT = 250
_MAX_HARM = 1.2


def fit_harm_models(
    samples: HarmSamples,
    images: ImageArray,
    reference: SceneReference,
    thresholds: Sequence[float],
    seed: int,
) -> list[HarmModel]:
    """Return a model for each encoder of `samples`, whose clean frames are `images`."""
    fault_count = len(samples.cells) // FRAMES_PER_FAULT
    step_count = max(_MIN_STEP_COUNT, round(_DAMAGE_STEPS_PER_FAULT * fault_count))
    damage_model = _fit_damage_model(samples, images, reference, step_count, seed)
    clean_summaries = summarize_images(images, reference, damage_model)
    faulty_summaries = [
        summarize_frame(cells.astype(np.float32), reference, damage_model)
        for cells in samples.cells
    ]
    normal_summary = clean_summaries.mean(0)
    clean_count = len(clean_summaries)
    trainer = HeadTrainer(
        np.concatenate([faulty_summaries, clean_summaries]) - normal_summary,
        np.pad(np.minimum(samples.harms, _MAX_HARM), ((0, clean_count), (0, 0))),
        np.append(samples.causes, [NO_CAUSE] * clean_count),
        max(_MIN_STEP_COUNT, round(_HEAD_STEPS_PER_FAULT * fault_count)),
        seed,
    )
    *hidden_layers, output_layer = trainer.fit_perceptron().layers
    harm_columns, cause_columns = np.hsplit(output_layer, [len(thresholds)])
    heads = [
        Perceptron((*hidden_layers, np.column_stack([column, cause_columns])))
        for column in harm_columns.T
    ]
    return [
        HarmModel(reference, damage_model, normal_summary, head, threshold)
        for head, threshold in zip(heads, thresholds, strict=True)
    ]


def _fit_damage_model(
    samples: HarmSamples, images: ImageArray, reference: SceneReference, step_count: int, seed: int
) -> Perceptron:
    """Train on random cells of one frame of each fault."""
    rng = np.random.default_rng(seed)
    inputs, damage = [], []
    for index in range(0, len(samples.cells), FRAMES_PER_FAULT):
        cells = samples.cells[index].astype(np.float32)
        clean_cells = extract_cell_features(
            images[samples.frame_indices[index]], reference.template
        )
        rows = rng.integers(CELL_COUNT, size=_CELLS_PER_FAULT)
        inputs.append(
            compute_cell_inputs(cells, compute_z_scores(cells, reference), reference)[rows]
        )
        damage.append(compute_damage(cells, clean_cells)[rows])
    trainer = DamageTrainer(np.concatenate(inputs), np.concatenate(damage), step_count, seed)
    return trainer.fit_perceptron()
