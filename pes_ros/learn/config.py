"""The settings of training, adaptation and pretraining. This module does not import PyTorch."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, TypeVar, get_type_hints

import numpy as np
from tyro.conf import Suppress, UseAppendAction, arg

from pes_ros.core.actions import Robot
from pes_ros.errors import PesError, require_known
from pes_ros.learn.registry import ENCODERS, METHODS
from pes_ros.validation.field_types import (
    Choices,
    Interval,
    NonNegativeFloat,
    NonNegativeInt,
    PathOrName,
    PositiveFloat,
    PositiveInt,
)
from pes_ros.validation.parser import parse_value, validate_fields

ConfigType = TypeVar("ConfigType")

_EncoderName = Annotated[str, Choices(ENCODERS)]
_BatchSize = Annotated[int, Interval(ge=2)]
_JitterStrength = Annotated[float, Interval(ge=0, le=3)]
_Fraction = Annotated[float, Interval(ge=0, lt=1)]
FaultLevel = Literal["none", "mild", "severe"]

_MIN_NOISY_STEP_COUNT = 2500
_LSTM_HISTORY_LENGTH = 10
_CARTESIAN_CHUNK_LENGTH = 8
_NOISY_CARTESIAN_CHUNK_DURATION_S = 0.8
"""This spans a person's pause before a grasp, in which a shorter chunk would hold no motion."""
_JOINT_CHUNK_DURATION_S = 1.0
_NOISY_JOINT_RIDGE = 0.1
_NOISY_CARTESIAN_ADVANTAGE_WEIGHT = 1.5


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of `pes train` and `train_policy`."""

    method: Annotated[str, Choices(METHODS)] = "whitened"
    """The stitching method, which defines the latent that an encoder publishes. The pes methods
    are the paper's, and the cannistraci methods and devin are its baselines."""
    encoder: _EncoderName = "compact"
    """The image encoder. A resnet18 step takes about 30 times as long as a compact one.
    resnet-slim is Lang4Sim2Real's, with a quarter of the channels."""
    pretrained: PathOrName = ""
    """Initial encoder weights: a file from `pes pretrain`, or public weights for resnet18."""
    unfreeze: bool = False
    """Train all layers of the encoders from `pes pretrain`, and not only their last stage."""
    language: bool = False
    """Condition the encoders on an instruction, which in training is each episode's task text.
    Source datasets and encoders from `pes pretrain` imply it."""
    language_model: PathOrName = "sentence-transformers/paraphrase-MiniLM-L3-v2"
    """A sentence model with mean pooling: its name on Hugging Face, a directory, or a policy's
    language-model.safetensors."""
    instruction_width: Suppress[int] = 0
    """The width of that model's embeddings, which is set once it is loaded."""
    target_share: Annotated[float, Interval(gt=0, lt=1)] = 0.5
    """With source datasets: the fraction of each batch that comes from the target domain."""
    task_weight: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="TEXT=WEIGHT")] = ()
    """With instructions: a task's sampling weight within its domain. The default weight is 1."""
    int8: bool = True
    """For a ResNet: export the convolutions in int8, which more than halves their CPU time."""
    decoder: Literal["mlp", "lstm"] = "mlp"
    """The action decoder. The MLP reads the latest observation, and the LSTM the last 10."""
    head: Literal["l1", "gmm"] = "l1"
    """The output distribution: one chunk with an L1 loss, or the papers' five Gaussians."""
    blind: bool = False
    """Ignore the cameras. This baseline shows how well the robot's state alone does."""
    steps: PositiveInt = 10_000
    """The maximum number of optimizer steps. Noisy labels may get fewer: see `epochs`."""
    labels: Literal["auto", "clean", "noisy"] = "auto"
    """The quality of the action labels. auto means clean for the simulator's expert, and otherwise
    noisy. Noisy labels get more input noise and fewer steps, so that tremor is not memorized."""
    epochs: PositiveFloat = 18.0
    """For noisy labels: the maximum number of passes over the frames, beyond 2,500 steps."""
    batch_size: _BatchSize = 64
    """The number of frames in a batch."""
    learning_rate: PositiveFloat = 3e-3
    """The peak learning rate of a one-cycle schedule."""
    seed: NonNegativeInt = 0
    """The seed of the initial weights, the batches and the augmentation."""
    held_out: NonNegativeInt | None = None
    """The number of episodes to exclude from training, for `pes eval --dataset`. By default, one
    in 40."""
    chunk_length: PositiveInt | None = None
    """The number of actions predicted at once, one control period apart. By default 8, or
    0.8 seconds' worth for noisy labels if that is more, or one second's worth in joint space."""
    feature_width: PositiveInt = 128
    """The width of an encoder's image embedding."""
    latent_width: PositiveInt = 24
    """The number of features that the decoder reads from each camera."""
    decoder_width: PositiveInt = 256
    """The width of the decoder's hidden layers."""
    decoder_layers: PositiveInt | None = None
    """The number of the decoder's hidden layers. By default, 3 for mlp and 2 for lstm."""
    latent_noise: NonNegativeFloat = 0.2
    """The standard deviation of the noise on the decoder's features, which have unit variance.
    It imitates the error of another encoder."""
    auxiliary_weight: Annotated[NonNegativeFloat, arg(aliases=["--landmark-weight"])] = 1.0
    """The weight of the auxiliary loss, in which each camera locates the next grasp and release."""
    goal_weight: NonNegativeFloat = 4.0
    """The weight of the loss in which each camera predicts the arm's pose at the next grasp."""
    ambiguous_share: _Fraction = 0.4
    """The fraction of each batch that favors frames whose next grasp the pose does not tell."""
    advantage_weight: NonNegativeFloat | None = None
    """How strongly batches favor the demonstrations that place a held object sooner. 0 disables
    it. By default 1.5 for noisy labels in Cartesian space, and otherwise 0."""
    lighting: _JitterStrength = 1.0
    """The strength of brightness, contrast and tint augmentation. 0 disables it."""
    faults: FaultLevel = "mild"
    """The random camera faults that the encoders are trained to tolerate. With severe, they are
    less precise, and serve as other policies' fallbacks."""
    camera_dropout: _Fraction = 0.3
    """The share of the action loss in which a camera is missing. With 0, none can be spared."""
    fallback: bool = True
    """Also train a fallback encoder for each slot, on severe faults."""
    keep_idle: bool = False
    """Train on the demonstrator's pauses too, for a task in which waiting matters."""
    ridge: PositiveFloat | None = None
    """For whitened: the regularization of the regression on the anchors, as a fraction of their
    mean eigenvalue. By default 0.001, or 0.1 for noisy labels in joint space."""
    trained_anchors: PositiveInt = 256
    """For the pes and cannistraci methods: the maximum number of anchors. Each step encodes all."""
    disentanglement_weight: NonNegativeFloat = 0.002
    """For pes: the weight of each camera's disentanglement loss."""
    disentanglement: Literal["covariance", "correlation"] = "covariance"
    """For pes: the matrix that the loss penalizes. The paper's covariance shrinks as the latent
    gets wider, and the correlation does not."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if not all(0 <= weight < math.inf for weight in self.weights_by_task.values()):
            raise PesError(f"`task_weight` must be non-negative, got {list(self.task_weight)}.")

    @property
    def weights_by_task(self) -> dict[str, float]:
        """The weights of `task_weight`, by task text."""
        try:
            pairs = (entry.rsplit("=", 1) for entry in self.task_weight)
            return {text: float(weight) for text, weight in pairs}
        except ValueError as error:
            raise PesError(
                f"`task_weight` takes TEXT=WEIGHT, got {list(self.task_weight)}."
            ) from error

    @property
    def trains_fallbacks(self) -> bool:
        """Whether fallbacks are trained, which cannot improve on encoders for severe faults."""
        return self.fallback and not self.blind and self.faults != "severe"

    @property
    def history_length(self) -> int:
        """The number of observations that the decoder reads."""
        return _LSTM_HISTORY_LENGTH if self.decoder == "lstm" else 1

    @property
    def action_count(self) -> int:
        """The number of actions in a chunk."""
        return self.chunk_length or _CARTESIAN_CHUNK_LENGTH

    @property
    def decoder_layer_count(self) -> int:
        """The number of the decoder's hidden layers."""
        return self.decoder_layers or (2 if self.decoder == "lstm" else 3)

    def resolve_chunk_length(self, robot: Robot, rate_hz: float) -> "TrainingConfig":
        """Return these settings with the default `chunk_length` for the robot and `labels`.

        While `labels` is auto, the result is the longest that it can resolve to.
        """
        default = _CARTESIAN_CHUNK_LENGTH
        if robot.joints:
            default = math.ceil(_JOINT_CHUNK_DURATION_S * rate_hz)
        elif self.labels != "clean":
            default = max(default, round(_NOISY_CARTESIAN_CHUNK_DURATION_S * rate_hz))
        return replace(self, chunk_length=self.chunk_length or default)

    def resolve_for_dataset(
        self, frame_count: int, is_scripted: bool, is_joint_space: bool = False
    ) -> "TrainingConfig":
        """Return these settings with the defaults that depend on a training set resolved."""
        if self.labels == "clean" or (self.labels == "auto" and is_scripted):
            return replace(self, labels="clean")
        max_steps = max(_MIN_NOISY_STEP_COUNT, round(self.epochs * frame_count / self.batch_size))
        # An encoder memorizes a few real episodes, and no other encoder can reproduce that part.
        ridge = self.ridge or (_NOISY_JOINT_RIDGE if is_joint_space else None)
        advantage_weight = self.advantage_weight
        if advantage_weight is None and not is_joint_space:
            advantage_weight = _NOISY_CARTESIAN_ADVANTAGE_WEIGHT
        return replace(
            self,
            labels="noisy",
            steps=min(self.steps, max_steps),
            ridge=ridge,
            advantage_weight=advantage_weight,
        )


@dataclass(frozen=True)
class AdaptationConfig:
    """The settings of `pes adapt` and `adapt_encoder`."""

    steps: PositiveInt | None = None
    """The maximum number of optimizer steps. By default up to 2,000, depending on the frames."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate of a one-cycle schedule. By default, it depends on the method."""
    lighting: _JitterStrength = 0.5
    """The strength of brightness, contrast and tint augmentation. 0 disables it."""
    seed: NonNegativeInt = 0
    """The seed of the batches and the augmentation."""

    def __post_init__(self) -> None:
        validate_fields(self)

    def with_defaults(self, steps: int, learning_rate: float) -> "AdaptationConfig":
        """Return these settings with the given values for those that are not set."""
        return replace(
            self, steps=self.steps or steps, learning_rate=self.learning_rate or learning_rate
        )


@dataclass(frozen=True)
class PretrainingConfig:
    """The settings of `pes pretrain`."""

    objective: Literal["regression", "distance"] = "regression"
    """The loss. regression predicts each frame's description embedding. distance makes frames from
    the two domains as similar as their descriptions."""
    similarity: Literal["cosine", "bleurt"] = "cosine"
    """For distance: the measure of two descriptions' similarity."""
    bleurt_model: PathOrName = "Elron/bleurt-base-512"
    """BLEURT as a `transformers` classifier: its name on Hugging Face, or a directory."""
    language_model: PathOrName = TrainingConfig.language_model
    """A sentence model with mean pooling: its name on Hugging Face, or a directory."""
    encoder: _EncoderName = TrainingConfig.encoder
    """The image encoder."""
    steps: PositiveInt = 3000
    """The number of optimizer steps."""
    batch_size: _BatchSize = 64
    """The number of frames in a batch, half from each domain."""
    learning_rate: PositiveFloat = TrainingConfig.learning_rate
    """The peak learning rate of a one-cycle schedule."""
    lighting: _JitterStrength = TrainingConfig.lighting
    """The strength of brightness, contrast and tint augmentation. 0 disables it."""
    seed: NonNegativeInt = 0
    """The seed of the initial weights, the batches and the augmentation."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.similarity == "bleurt" and self.objective != "distance":
            raise PesError(f"`similarity` bleurt needs `objective` distance, got {self.objective}.")


def create_config(config_class: type[ConfigType], settings: Mapping[str, object]) -> ConfigType:
    """Build `config_class` from an API function's keyword arguments, and validate them."""
    annotations = get_type_hints(config_class, include_extras=True)
    values = {}
    for name, value in settings.items():
        require_known("setting", name, annotations)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, np.generic):
            value = value.item()
        values[name] = parse_value(annotations[name], value, f"`{name}`")
    return config_class(**values)
