"""The faults that an evaluation applies, and their instances in each episode."""

import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pes_ros.errors import PesError, require_known
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.inference_pipeline import InferencePipeline
from pes_ros.system.paths import expand_user
from pes_ros.system.progress import print_status
from pes_ros.validation.field_types import NonNegativeFloat
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.camera_overrides import validate_slot_values
from pes_ros.vision.faults.camera_fault import CameraFault
from pes_ros.vision.faults.image_overlay import load_overlay
from pes_ros.vision.faults.viewpoint import CameraOffset, FieldOfView, OffsetArgument, parse_offset
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import Camera

OffsetFunction = Callable[[int], OffsetArgument]
"""Returns a camera's offset for an episode's seed."""

_RANDOM = "random"
_SEED_BLOCK_SIZE = 1_000_000


@dataclass(frozen=True)
class EpisodeFaults:
    """The faults of one episode, by slot. They all begin `start_s` after its first frame."""

    lenses: Mapping[str, Lens] = field(default_factory=dict)
    camera_faults: Mapping[str, CameraFault] = field(default_factory=dict)
    start_s: float = 0.0
    adapted_encoders: Mapping[str, Path] = field(default_factory=dict)
    """The encoders that were adapted to these faults, and are swapped in when they begin."""

    @property
    def damaged_slots(self) -> list[str]:
        """The slots that have a fault and still send frames."""
        faults = dict.fromkeys(self.lenses, CameraFault()) | dict(self.camera_faults)
        return [slot for slot, fault in faults.items() if not fault.disconnect]

    def has_started(self, time_s: float) -> bool:
        # The tolerance absorbs the rounding of stamps.
        return time_s >= self.start_s - 1e-6

    def apply_lenses(self, cameras: dict[str, Camera]) -> None:
        """Replace the entries of `cameras` whose slots have a lens."""
        for slot, lens in self.lenses.items():
            cameras[slot] = cameras[slot].with_lens(lens)

    def apply_to_pipeline(self, pipeline: InferencePipeline) -> None:
        """Give `pipeline` the lenses and the adapted encoders."""
        self.apply_lenses(pipeline.cameras)
        for slot, path in self.adapted_encoders.items():
            pipeline.swap_encoder(slot, Encoder(path), pipeline.cameras[slot])

    def describe_slots(self) -> dict[str, str]:
        """Return a description for each slot that has a fault."""
        parts = [(slot, f"lens {lens}") for slot, lens in self.lenses.items()]
        return _join_by_slot(parts + [(slot, str(f)) for slot, f in self.camera_faults.items()])


@dataclass(frozen=True)
class RandomOffset:
    """A translation and a rotation of exactly these sizes, along and about random directions."""

    slot: str
    distance_m: float
    angle_deg: float

    def __call__(self, episode_seed: int) -> CameraOffset:
        rng = np.random.default_rng(derive_fault_seed(episode_seed, self.slot))
        directions = rng.standard_normal((2, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return parse_offset((directions * [[self.distance_m], [self.angle_deg]]).ravel().tolist())


@dataclass(frozen=True, kw_only=True)
class FaultPlan:
    """The faults of all episodes: those that are constant, and those drawn for each episode."""

    constant: EpisodeFaults
    random_lenses: Mapping[str, Lens]
    offset_functions: Mapping[str, OffsetFunction]

    @classmethod
    def from_arguments(
        cls,
        slots: Collection[str],
        *,
        lens: Mapping[str, str] | None = None,
        overlay: Mapping[str, str | Path] | None = None,
        camera_offset: Mapping[str, OffsetArgument | OffsetFunction] | None = None,
        field_of_view_deg: Mapping[str, float] | None = None,
        disconnect: Collection[str] = (),
        fault_start_s: float = 0.0,
    ) -> "FaultPlan":
        """Validate the arguments of `evaluate_policy` with these names, or raise `PesError`."""
        validate_slot_values("lens", lens, str, slots)
        validate_slot_values("overlay", overlay, object, slots)
        validate_slot_values("camera_offset", camera_offset, object, slots)
        validate_slot_values("field_of_view_deg", field_of_view_deg, FieldOfView, slots)
        validate_argument("fault_start_s", fault_start_s, NonNegativeFloat)

        lenses: dict[str, Lens] = {}
        random_lenses: dict[str, Lens] = {}
        for slot, text in (lens or {}).items():
            if text.count(":") == 2 and text.endswith(f":{_RANDOM}"):
                random_lenses[slot] = Lens.from_text(text.rpartition(":")[0])
            else:
                lenses[slot] = Lens.from_text(text)

        faults = dict.fromkeys(slots, CameraFault())
        offset_functions: dict[str, OffsetFunction] = {}
        for slot, path in (overlay or {}).items():
            faults[slot] = replace(faults[slot], overlay=_validate_overlay(path))
        for slot, offset in (camera_offset or {}).items():
            if callable(offset):
                offset_functions[slot] = offset
            elif isinstance(offset, str) and offset.startswith(_RANDOM):
                offset_functions[slot] = _parse_random_offset(slot, offset)
            else:
                faults[slot] = replace(faults[slot], camera_offset=parse_offset(offset))
        for slot, angle_deg in (field_of_view_deg or {}).items():
            faults[slot] = replace(faults[slot], field_of_view_deg=angle_deg)
        for slot in (disconnect,) if isinstance(disconnect, str) else disconnect:
            require_known("slot", slot, slots)
            faults[slot] = replace(faults[slot], disconnect=True)

        camera_faults = {slot: fault for slot, fault in faults.items() if fault != CameraFault()}
        return cls(
            constant=EpisodeFaults(lenses, camera_faults, fault_start_s),
            random_lenses=random_lenses,
            offset_functions=offset_functions,
        )

    @property
    def is_random(self) -> bool:
        """Whether any fault depends on the episode's seed."""
        return bool(self.random_lenses or self.offset_functions)

    def sample_faults(self, episode_seed: int) -> EpisodeFaults:
        """Return the faults of the episode with `episode_seed`, which alone determines them."""
        lenses = dict(self.constant.lenses)
        for slot, lens in self.random_lenses.items():
            lenses[slot] = replace(lens, seed=derive_fault_seed(episode_seed, slot))
        faults = dict(self.constant.camera_faults)
        for slot, get_offset in self.offset_functions.items():
            offset = parse_offset(get_offset(episode_seed))
            faults[slot] = replace(faults.get(slot, CameraFault()), camera_offset=offset)
        return replace(self.constant, lenses=lenses, camera_faults=faults)

    def describe_slots(self) -> dict[str, str]:
        """Return a description for each slot that has a fault."""
        parts = list(self.constant.describe_slots().items())
        for slot, lens in self.random_lenses.items():
            parts.append((slot, f"lens {lens.name}:{lens.strength}:{_RANDOM}"))
        for slot, function in self.offset_functions.items():
            text = "for each episode"
            if isinstance(function, RandomOffset):
                text = f"{_RANDOM}:{function.distance_m:g}:{function.angle_deg:g}"
            parts.append((slot, f"offset {text}"))
        return _join_by_slot(parts)


def derive_fault_seed(episode_seed: int, slot: str) -> int:
    """Return a seed that differs between slots, and is in the same million as `episode_seed`.

    Development episodes, with seeds below 1,000,000, thus never get a final episode's fault.
    """
    rng = np.random.default_rng([episode_seed, zlib.crc32(slot.encode())])
    block_start = episode_seed - episode_seed % _SEED_BLOCK_SIZE
    return int(block_start + rng.integers(_SEED_BLOCK_SIZE))


def _join_by_slot(parts: list[tuple[str, str]]) -> dict[str, str]:
    texts: dict[str, list[str]] = {}
    for slot, text in parts:
        if text:
            texts.setdefault(slot, []).append(text)
    return {slot: ", ".join(items) for slot, items in texts.items()}


def _parse_random_offset(slot: str, text: str) -> RandomOffset:
    try:
        distance_m, angle_deg = map(float, text.removeprefix(f"{_RANDOM}:").split(":"))
    except ValueError:
        raise PesError(
            f"`camera_offset`: expected {_RANDOM}:METERS:DEGREES, got {text!r}."
        ) from None
    parse_offset((distance_m, 0, 0, angle_deg, 0, 0))
    return RandomOffset(slot, distance_m, angle_deg)


def _validate_overlay(file: str | Path) -> str:
    """Return the absolute path, because a worker process may have another working directory."""
    if not isinstance(file, str | Path):
        raise PesError(f"`overlay`: expected the path of an image, got {type(file).__name__}.")
    path = expand_user(file)
    if load_overlay(path).is_opaque:
        print_status(f"Warning: the overlay {path} has no transparency, so it hides every frame.")
    return str(path.absolute())
