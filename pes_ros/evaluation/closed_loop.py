"""Closed-loop evaluation of a policy in the simulator, one episode at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pes_ros.config.adaptation import DEFAULT_CAPTURE_DURATION_S
from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import Rig, SimSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.evaluation.fault_plan import EpisodeFaults
from pes_ros.evaluation.recovery_log import RecoveryLog
from pes_ros.evaluation.results import EpisodeResult
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.inference_pipeline import InferenceOutput, InferencePipeline
from pes_ros.runtime.policy_checkpoints import load_cached_policy
from pes_ros.runtime.recovery.fallbacks import load_fallback_encoders
from pes_ros.runtime.text_encoder import Instruction
from pes_ros.sim.environment import SIM_RATE_HZ
from pes_ros.sim.rendering.camera_simulator import CameraSimulator
from pes_ros.sim.rollouts.lockstep import LockstepSimulation
from pes_ros.sim.scene_cache import load_scene
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector


@dataclass(frozen=True)
class ClosedLoopEvaluator:
    """A picklable description of an evaluation. Called with a seed, it returns the success.

    The policy observes only the cameras' images and the robot's own state. The encoders are not
    checked for compatibility, so that a benchmark can measure incompatible ones.
    """

    scene: str
    rig: Rig
    files: dict[str, Path]
    """The checkpoints, as `PolicyCheckpoints` takes them."""
    blind_slots: tuple[str, ...] = ()
    """Slots that send their encoder's mean latent, and whose cameras are not monitored."""
    max_steps: int = SimSettings.max_steps
    monitoring: MonitorSettings | None = None
    """By default the rig's, as in the live graph."""
    instruction: Instruction | None = None

    def __call__(self, seed: int) -> bool:
        return self.run_episode(seed).success

    def run_episode(
        self,
        seed: int,
        faults: EpisodeFaults | None = None,
        on_step: Callable[["EpisodeRunner"], None] | None = None,
    ) -> EpisodeResult:
        """Run the episode with the initial state `seed`, calling `on_step` after each step."""
        runner = EpisodeRunner(self, seed, faults)
        success = False
        while not success and runner.step_count < self.max_steps:
            success = runner.step()
            if on_step:
                on_step(runner)
        return EpisodeResult(
            seed=seed,
            success=success,
            step_count=runner.step_count,
            held_steps=runner.held_steps,
            **runner.recovery_log.summarize_events(),
        )

    def capture_outputs(self, seed: int, faults: EpisodeFaults) -> Iterator[InferenceOutput]:
        """Yield each step's output for as long as an encoder node captures frames to adapt to.

        As in the graph, the policy moves the arm meanwhile, unless a monitor holds it.
        """
        runner = EpisodeRunner(self, seed, faults)
        while runner.step_count < DEFAULT_CAPTURE_DURATION_S * SIM_RATE_HZ:
            runner.step()
            if runner.output:
                yield runner.output


class EpisodeRunner:
    """Runs one episode of an evaluation, a control period at a time.

    Attributes:
        cameras: The cameras by slot. An entry may be replaced between two steps.
        instruction: The policy's instruction, which may be replaced between two steps.
        images: By slot, the last step's preprocessed image, for the cameras that sent one.
        output: The policy's last output. None until the first frames are due.
    """

    def __init__(
        self,
        evaluator: ClosedLoopEvaluator,
        seed: int,
        faults: EpisodeFaults | None = None,
    ) -> None:
        rig = evaluator.rig
        self._environment, renderer = load_scene(evaluator.scene)
        policy = load_cached_policy(evaluator.files)
        policy.decoder.bind_rig(rig.robot, rig.joint_conversions)
        self._simulation = LockstepSimulation(self._environment, rig, seed)
        self._start_ns = self._simulation.now_ns
        self._camera_simulator = CameraSimulator(renderer, rig.sim, seed)
        monitoring = evaluator.monitoring or rig.monitoring
        self._pipeline = InferencePipeline(
            policy.decoder,
            policy.encoders,
            rig.cameras,
            monitoring,
            fallback_encoders=_get_fallback_encoders(monitoring.encoders),
            blind_slots=evaluator.blind_slots,
            allow_incompatible=True,
        )
        faults = faults or EpisodeFaults()
        self._pending_faults: EpisodeFaults | None = faults
        no_fault = FaultInjector(CameraFault(), is_rendered=True)
        self._injectors = dict.fromkeys(rig.cameras, no_fault)
        self.cameras = self._pipeline.cameras
        self.instruction = evaluator.instruction
        self.monitors = {
            slot: pipeline.monitor for slot, pipeline in self._pipeline.encoder_pipelines.items()
        }
        self.images: dict[str, ImageArray] = {}
        self.output: InferenceOutput | None = None
        self.recovery_log = RecoveryLog(faults)
        self.step_count = 0
        self.held_steps = 0

    def step(self, modify_images: Callable[[dict[str, ImageArray]], None] | None = None) -> bool:
        """Simulate one control period, and return whether the task has succeeded.

        `modify_images` may change the preprocessed images in place, before they are encoded.
        """
        now_ns = self._simulation.now_ns
        time_s = self.step_count / SIM_RATE_HZ
        self._start_due_faults(time_s)
        self._pipeline.instruction = self.instruction
        self._pipeline.add_state(now_ns, self._simulation.state)
        frames = self._capture_frames(now_ns)
        stamp_ns = now_ns - self._camera_simulator.lag_ns
        if stamp_ns >= self._start_ns:
            self.images = self._pipeline.preprocess_frames(frames)
            if modify_images:
                modify_images(self.images)
            self.output = self._pipeline.process_images(self.images, stamp_ns)
            is_held = any(status.is_holding for status in self.output.camera_status.values())
            self.held_steps += is_held
            self.recovery_log.record_frame(time_s, self.output.camera_status, is_held)
        self._simulation.step(self.output.chunk if self.output else None)
        self.step_count += 1
        return self._environment.is_success()

    def _start_due_faults(self, time_s: float) -> None:
        faults = self._pending_faults
        if faults and faults.has_started(time_s):
            faults.apply_to_pipeline(self._pipeline)
            for slot, fault in faults.camera_faults.items():
                self._injectors[slot] = FaultInjector(fault, is_rendered=True)
            self._pending_faults = None

    def _capture_frames(self, now_ns: int) -> dict[str, ImageArray]:
        # The pipeline's cameras keep their views, so that recovery cannot read an offset.
        cameras = {
            slot: injector.fault.move_camera(self.cameras[slot])
            for slot, injector in self._injectors.items()
            if not injector.fault.disconnect
        }
        frames = self._camera_simulator(self._environment.get_snapshot(), now_ns, cameras)
        return {slot: self._injectors[slot](frame.to_image()) for slot, frame in frames.items()}


def _get_fallback_encoders(directory: str) -> list[Encoder]:
    """Return this process's last loaded fallback encoders, unless a file has changed since."""
    if not directory:
        return []
    path = Path(directory)
    versions = frozenset((file, file.stat().st_mtime_ns) for file in path.rglob("*.safetensors"))
    return _load_fallback_version(path, versions)


@lru_cache(1)
def _load_fallback_version(directory: Path, versions: frozenset[tuple[Path, int]]) -> list[Encoder]:
    return load_fallback_encoders(directory)
