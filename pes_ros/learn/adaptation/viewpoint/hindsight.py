"""What the old camera would have shown in new demonstrations, inferred from their whole course.

The pose of the next grasp tells where the object lay. With the robot's state and the other cameras,
it relates each new frame to the policy's training frames.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.samples.adaptation_pairs import NEW_CAMERA_SLOT, AdaptationPairs
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.data.samples.goals import compute_goals, standardize_poses
from pes_ros.data.splits import split_episodes
from pes_ros.learn.adaptation.loss import DistillationLoss
from pes_ros.learn.adaptation.teacher import DistillationFrames, TeacherPolicy
from pes_ros.learn.adaptation.validation import Validation
from pes_ros.learn.training.trainer import Trainer

_REGRESSOR_STEP_COUNT = 400
_REGRESSOR_BATCH_SIZE = 128
_REGRESSOR_WIDTH = 128
_REGRESSOR_LEARNING_RATE = 8e-3
_INPUT_NOISE = 0.1
_PHASE_WEIGHT = 3.0
"""The distance between frames with and without a goal, in standard deviations of the pose."""


@dataclass(frozen=True, kw_only=True)
class ViewFrames(DistillationFrames):
    """Frames of one slot's old or new camera, with what hindsight tells about them."""

    goals: Array
    """The result (n, state features) of `compute_goals`."""
    keys: Array
    """Vectors (n, width) that are close for frames with a similar state and goal."""


@dataclass(frozen=True, kw_only=True)
class HindsightFrames:
    """The frames of both views. The new ones have inferred features for the changed slot."""

    old: ViewFrames
    new: ViewFrames
    feature_errors: Tensor
    """The errors (m, latent_width) of that inference on held-out training frames."""
    action_error: float
    """The action error that they cause."""

    def correct_validation(self, validation: Validation, is_registered: bool) -> Validation:
        """Estimate the errors from the true features, given those from the inferred ones.

        A missing camera also lacks the part of the true features that inference cannot find, and
        so does a student that only imitates the inferred ones. A student that `is_registered` with
        the training frames has learned some of that part, and is taken to have half of it.
        """
        errors = validation.action_errors
        encoder_error = errors.encoder
        feature_errors = validation.feature_errors
        if not is_registered or errors.slot_ratio >= 1:
            encoder_error = math.hypot(encoder_error, self.action_error)
            rows = np.arange(len(feature_errors)) % len(self.feature_errors)
            feature_errors = feature_errors + self.feature_errors[rows]
        action_errors = replace(
            errors,
            encoder=encoder_error,
            without_camera=math.hypot(errors.without_camera, self.action_error),
            without_any_camera=math.hypot(errors.without_any_camera, self.action_error),
        )
        return replace(validation, feature_errors=feature_errors, action_errors=action_errors)


class _RegressorTrainer(Trainer):
    """Creates an MLP, and fits it to `targets` with an L1 loss."""

    description = "Inferring targets"

    def __init__(self, inputs: Tensor, targets: Tensor, seed: int) -> None:
        self._inputs = inputs
        self._targets = targets
        self.regressor = create_perceptron(inputs.shape[1], targets.shape[1]).to(inputs.device)
        super().__init__(self.regressor, _REGRESSOR_LEARNING_RATE, _REGRESSOR_STEP_COUNT, seed)

    def compute_loss(self, step: int) -> Tensor:
        rng = np.random.default_rng([self.seed, step])
        indices = rng.choice(len(self._inputs), _REGRESSOR_BATCH_SIZE)
        inputs = self._inputs[indices]
        predictions: Tensor = self.regressor(inputs + _INPUT_NOISE * torch.randn_like(inputs))
        return (predictions - self._targets[indices]).abs().mean()


def create_perceptron(input_width: int, output_width: int) -> nn.Sequential:
    """Return a randomly initialized MLP with two hidden layers."""
    return nn.Sequential(
        nn.Linear(input_width, _REGRESSOR_WIDTH),
        nn.SiLU(),
        nn.Linear(_REGRESSOR_WIDTH, _REGRESSOR_WIDTH),
        nn.SiLU(),
        nn.Linear(_REGRESSOR_WIDTH, output_width),
    )


def infer_missing_features(
    teacher: TeacherPolicy, slot: str, store: FrameStore, pairs: AdaptationPairs, seed: int
) -> HindsightFrames:
    """Infer the features of the old camera of `slot` in `pairs`, by regression on `store`."""
    space = teacher.action_space
    decoder = teacher.model.decoder
    state_features = space.compute_state_features(store.states)
    # A checkpoint has all of the training set's normalization, except for the state's noise.
    normalization = replace(
        space.compute_normalization(state_features, np.zeros((1, 1, space.relative_width))),
        state_mean=decoder.state_mean.cpu().numpy(),
        state_scale=decoder.state_scale.cpu().numpy(),
    )

    def create_frames(
        source: FrameStore | AdaptationPairs, images: ImageArray, goals: Array
    ) -> ViewFrames:
        states = teacher.compute_state_features(source.states)
        poses = standardize_poses(states.cpu().numpy(), normalization)
        grippers = decoder.normalize_states(states).cpu().numpy()[:, normalization.state_noise == 0]
        phases = _PHASE_WEIGHT * np.isnan(goals[:, :1])
        return ViewFrames(
            images=images,
            features={
                name: teacher.compute_features(name, source.images[name])
                for name in teacher.model.branches
                if name in source.images
            },
            states=states,
            instructions=teacher.cycle_instructions(len(images)),
            goals=goals,
            keys=np.hstack([poses, grippers, phases, np.nan_to_num(goals)], dtype=np.float32),
            episode_indices=source.episode_indices,
        )

    new_poses = standardize_poses(space.compute_state_features(pairs.states), normalization)
    commands = pairs.actions[:, space.gripper_indices]
    new_goals = compute_goals(new_poses, commands, pairs.episode_indices)
    old = create_frames(store, store.images[slot], store.goals)
    new = create_frames(pairs, pairs.images[NEW_CAMERA_SLOT], new_goals)

    inputs = _compute_regressor_inputs(old, slot)
    targets = old.features[slot]
    training_indices, held_out_indices = split_episodes(old.episode_indices)
    trainer = _RegressorTrainer(inputs[training_indices], targets[training_indices], seed)
    trainer.fit()
    with torch.no_grad():
        new_features = trainer.regressor(_compute_regressor_inputs(new, slot))
        predictions = trainer.regressor(inputs[held_out_indices])
    held_out = old.create_batch(torch.empty(0), held_out_indices)
    loss = DistillationLoss(teacher, held_out.features, held_out.states)
    return HindsightFrames(
        old=old,
        new=replace(new, features=new.features | {slot: new_features}),
        feature_errors=predictions - held_out.features[slot],
        action_error=float(loss.compute_action_error({slot: predictions})),
    )


def _compute_regressor_inputs(frames: ViewFrames, slot: str) -> Tensor:
    columns = [torch.from_numpy(frames.keys).to(frames.states.device)]
    columns += [features for name, features in frames.features.items() if name != slot]
    if frames.instructions is not None:
        columns.append(frames.instructions)
    return torch.cat(columns, 1)
