"""Inference with a decoder checkpoint: from latents and the robot's state to an action chunk."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from pes_ros.control.limits.joint_limits import JointLimit
from pes_ros.core.actions import POLICY, SECOND_NS, SI_UNITS, ActionChunk, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.joint_mapping import JointConversion
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.errors import PesError
from pes_ros.runtime.camera_dependence import estimate_dependences
from pes_ros.runtime.checkpoint import Checkpoint, read_checkpoint
from pes_ros.runtime.joint_adapter import JointAdapter
from pes_ros.runtime.onnx_session import OnnxSession
from pes_ros.runtime.signatures import LatentInterface, SlotSpec
from pes_ros.runtime.text_encoder import Instruction, load_text_encoder
from pes_ros.validation.field_types import Interval, PositiveFloat
from pes_ros.validation.parser import validate_fields

MISSING_TENSOR_GROUP = "missing"

_MAX_HISTORY_GAP_PERIODS = 4
_MIN_SIMILARITY = 0.7
"""The minimum cosine similarity of a new instruction to the nearest training instruction."""
_MIN_MARGIN_FRACTION = 0.5
"""Its minimum margin over every other one, as a fraction of the nearest instruction's margin."""


@dataclass(frozen=True)
class DecoderInfo:
    """The header of a decoder checkpoint."""

    slots: dict[str, LatentInterface]
    robot: Robot
    rate_hz: PositiveFloat
    chunk_length: int
    task_text: str
    provenance: dict[str, Any]
    history_length: Annotated[int, Interval(ge=1, le=100)] = 1
    """The number of consecutive observations that the network takes, oldest first."""
    instructions: tuple[str, ...] = ()
    """The training instructions, if the policy is language-conditioned."""
    joint_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest position of each joint in the training data."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if not self.slots:
            raise PesError("slots must not be empty.")

    @property
    def history_shape(self) -> tuple[int, ...]:
        """The shape of the time axis of the network's inputs. It is empty without a history."""
        return (self.history_length,) if self.history_length > 1 else ()


def get_latent_input_name(slot: str) -> str:
    """Return the name of the ONNX graph's input for a slot's latent."""
    return f"latent/{slot}"


class Decoder:
    """Runs a decoder checkpoint.

    If `info.history_length` > 1, the observation buffer is reset when consecutive stamps are more
    than 4 control periods apart, so that nothing from before a fault or a new episode is used.

    Attributes:
        robot: The robot whose states it takes and whose actions it returns. `bind_rig` sets it.
        slot_specs: By slot, the input that it was trained to receive.
        missing_latents: For each slot that it can spare, the latent that means "no camera".
        text_encoder_id: The identifier of its text encoder. Empty if it takes no instruction.
        instruction_embeddings: The embeddings of `info.instructions`, one in each row.
    """

    def __init__(self, path: Path) -> None:
        checkpoint = read_checkpoint(path, "decoder")
        self.path = path
        self.info = checkpoint.parse_info(DecoderInfo)
        self.robot = self.info.robot
        self._space = self.info.robot.action_space
        self._adapter: JointAdapter | None = None
        slot_specs = {
            slot: _read_slot_spec(checkpoint, slot, interface)
            for slot, interface in self.info.slots.items()
        }
        self.missing_latents = {
            slot: checkpoint.get_tensor(name, interface.width).astype(np.float32)
            for slot, interface in self.info.slots.items()
            if (name := f"{MISSING_TENSOR_GROUP}/{slot}") in checkpoint.tensors
        }
        self._session = self._create_session(checkpoint)
        self.slot_specs = self._add_dependences(slot_specs, checkpoint)
        self._history: deque[dict[str, Array]] = deque(maxlen=self.info.history_length)
        self._last_stamp_ns = 0
        # All slots share one text encoder.
        *_, interface = self.info.slots.values()
        self.text_encoder_id = interface.text_encoder_id
        shape = len(self.info.instructions), interface.instruction_width
        self.instruction_embeddings = (
            checkpoint.get_tensor("instructions", *shape)
            if self.info.instructions
            else np.empty(shape)
        )

    def __call__(self, observation: Observation[Array]) -> ActionChunk:
        """Return the absolute actions for an observation whose views are latents."""
        inputs = {get_latent_input_name(slot): vector for slot, vector in observation.views.items()}
        adapter = self._adapter
        state = adapter.to_policy_state(observation.state) if adapter else observation.state
        inputs["state"] = self._space.compute_state_features(state)
        if self.info.history_shape:
            inputs = self._stack_history(inputs, observation.stamp_ns)
        relative_actions = self._session(inputs)
        if not np.isfinite(relative_actions).all():
            raise PesError("the decoder's output is not finite")
        actions = self._space.to_absolute(relative_actions.astype(float), state)
        if adapter:
            actions = adapter.to_rig_actions(actions)
        return ActionChunk.from_rate(
            observation.stamp_ns, actions, self.info.rate_hz, self.robot, POLICY
        )

    def clear_history(self) -> None:
        """Discard the buffered observations."""
        self._history.clear()

    def embed_text(self, text: str) -> Array:
        """Return the embedding of `text`. The text encoder runs only for a new instruction."""
        if text in self.info.instructions:
            return np.asarray(self.instruction_embeddings[self.info.instructions.index(text)])
        return load_text_encoder(self.path.parent, self.text_encoder_id)(text)

    def resolve_task_instruction(self, task_text: str, override: str = "") -> Instruction | None:
        """Resolve `override` if it is given, else `task_text` if the policy takes instructions."""
        if override.strip():
            return self.resolve_instruction(override)
        return self.resolve_instruction(task_text) if self.text_encoder_id else None

    def resolve_instruction(self, text: str) -> Instruction | None:
        """Embed `text`, which must be close to exactly one training instruction.

        An empty `text` selects the training instruction if there is only one, and else None.
        """
        training_texts = self.info.instructions
        text = text.strip()
        if not text and len(training_texts) != 1:
            return None
        if not training_texts:
            raise PesError(f"{self.path} takes no instruction: it was trained without language.")
        text = text or training_texts[0]
        embedding = self.embed_text(text)
        if not self._is_unambiguous(embedding):
            raise PesError(
                f"{text!r} is not clearly one of the tasks that the policy has learned: "
                f"{'; '.join(training_texts)}."
            )
        return Instruction(text, self.text_encoder_id, tuple(embedding.tolist()))

    def bind_rig(
        self,
        robot: Robot,
        conversions: Mapping[str, JointConversion] | None = None,
        limits: Mapping[str, JointLimit] | None = None,
    ) -> None:
        """Adopt the joint order and units of `robot`. Raises `PesError` if it is another robot."""
        trained_robot = self.info.robot
        if trained_robot.joints and robot.joints and robot.units in (trained_robot.units, SI_UNITS):
            try:
                adapter = JointAdapter(trained_robot, robot, conversions or {})
                adapter.require_plausible_ranges(self.info.joint_ranges, limits or {})
            except PesError as error:
                raise PesError(f"{self.path}: {error}") from error
            self.robot = robot
            self._adapter = adapter
        self.require_rig(robot, list(self.slot_specs))

    def require_rig(self, robot: Robot, slots: list[str]) -> None:
        """Raise `PesError` unless `robot` is the bound robot and `slots` include the decoder's."""
        if self.robot != robot:
            raise PesError(f"{self.path} was trained on {self.info.robot}; this rig has {robot}.")
        if self.slot_specs.keys() - set(slots):
            raise PesError(
                f"{self.path} has the slots {list(self.slot_specs)}; this rig has {slots}."
            )

    def _create_session(self, checkpoint: Checkpoint) -> OnnxSession:
        inputs: dict[str, Array] = {
            get_latent_input_name(slot): np.zeros(interface.width, np.float32)
            for slot, interface in self.info.slots.items()
        }
        inputs["state"] = checkpoint.get_tensor("weights/state_mean")
        repeats = *self.info.history_shape, 1
        example_inputs = {name: np.tile(value, repeats) for name, value in inputs.items()}
        output_shape = self.info.chunk_length, self._space.relative_width
        return OnnxSession(checkpoint, example_inputs, output_shape)

    def _add_dependences(
        self, slot_specs: Mapping[str, SlotSpec], checkpoint: Checkpoint
    ) -> dict[str, SlotSpec]:
        state = checkpoint.get_tensor("weights/state_mean")
        repeats = *self.info.history_shape, 1

        def predict_actions(latents: Mapping[str, Array]) -> Array:
            inputs = {get_latent_input_name(slot): vector for slot, vector in latents.items()}
            inputs["state"] = state
            tiled_inputs = {name: np.tile(value, repeats) for name, value in inputs.items()}
            return self._session(tiled_inputs)

        return {
            slot: replace(slot_specs[slot], dependence=np.array([dependence]))
            for slot, dependence in estimate_dependences(slot_specs, predict_actions).items()
        }

    def _is_unambiguous(self, embedding: Array) -> bool:
        references = self.instruction_embeddings
        similarities = references @ embedding
        nearest_index = similarities.argmax()
        margins = similarities[nearest_index] - similarities
        reference_margins = 1 - references @ references[nearest_index]
        return bool(
            similarities[nearest_index] >= _MIN_SIMILARITY
            and (margins >= _MIN_MARGIN_FRACTION * reference_margins - 1e-4).all()
        )

    def _stack_history(self, inputs: dict[str, Array], stamp_ns: int) -> dict[str, Array]:
        gap_periods = (stamp_ns - self._last_stamp_ns) * self.info.rate_hz / SECOND_NS
        is_continuous = self._history and 0 < gap_periods <= _MAX_HISTORY_GAP_PERIODS
        self._history.extend([inputs] * (1 if is_continuous else self.info.history_length))
        self._last_stamp_ns = stamp_ns
        return {name: np.stack([timestep[name] for timestep in self._history]) for name in inputs}


def _read_slot_spec(checkpoint: Checkpoint, slot: str, interface: LatentInterface) -> SlotSpec:
    projection = checkpoint.get_tensor(f"reader/{slot}", interface.width, None)
    probe_features = checkpoint.get_tensor(f"probes/{slot}", None, projection.shape[1])
    return SlotSpec(interface, projection, probe_features)
