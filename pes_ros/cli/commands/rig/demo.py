"""`pes demo`."""

import random
from dataclasses import asdict, dataclass
from pathlib import Path

from pes_ros.cli.options import CommandResult, EpisodeOptions
from pes_ros.config.rig import SimSettings
from pes_ros.validation.field_types import NonNegativeInt, PositiveInt

EXAMPLES: tuple[str, ...] = (
    "pes demo",
    "pes demo --task lift --episodes 1 --heal --video recovery.mp4",
)


@dataclass(frozen=True, kw_only=True)
class DemoCommand(EpisodeOptions):
    task: str = "stack"
    """A task with shipped policies: lift or stack."""
    episodes: PositiveInt = 2
    """The number of episodes in each phase."""
    # On the simulator's default seed, Stack's shipped policy can exceed the demo's step limit.
    seed: NonNegativeInt = SimSettings.seed + 1
    """The seed of the first episode's initial state. Later episodes use consecutive seeds."""
    crack_seed: NonNegativeInt | None = None
    """The seed of the crack's pattern. By default, a random one, which is printed."""
    video: Path = Path("demo.mp4")
    """The video file to write. An existing one is replaced."""
    heal: bool = False
    """Show only a heavy crack: with the monitor off, with a hold, and with an automatic swap."""

    def run(self) -> CommandResult:
        from pes_ros.ros.tools.demo import run_fault_demo, run_monitor_demo

        crack_seed = random.randrange(10**6) if self.crack_seed is None else self.crack_seed
        run_demo = run_monitor_demo if self.heal else run_fault_demo
        phases = run_demo(self.task, self.get_seeds(), crack_seed, self.video)
        lines = [
            f"{phase.name:10}{phase.successes} of {phase.episodes} succeeded" for phase in phases
        ]
        data = {
            "task": self.task,
            "phases": list(map(asdict, phases)),
            "crack_seed": crack_seed,
            "video": str(self.video),
        }
        return CommandResult(
            data, "\n".join([*lines, f"Crack seed: {crack_seed}", f"Video: {self.video}"])
        )
