"""A rig's graph that a command starts, with an operator who resets the scene between motions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pes_ros.config.rig import Rig, load_rig, load_sim_rig
from pes_ros.errors import PesError
from pes_ros.messages.topics import NAMESPACE
from pes_ros.ros.bringup.graph import GraphOptions, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.client.prompts import OperatorPrompter
from pes_ros.ros.client.trajectory_player import TrajectoryPlayer
from pes_ros.sim.tasks.rig_defaults import apply_task_defaults

_GRIPPER_KEY = "g"
_SKIP_KEY = "s"


@dataclass(frozen=True, kw_only=True)
class RigSessionOptions:
    """Selects the rig of a session, and how the session runs."""

    config: Path | None = None
    """The rig file. None selects the simulator."""
    task: str = ""
    """The simulated task. Empty selects the workflow's default."""
    unattended: bool = False
    """Show no prompts. Only a simulated rig allows this."""
    namespace: str = NAMESPACE

    def load_rig(self, default_task: str = "", joints: bool = False) -> Rig:
        """Return the rig. Without `config`, `joints` selects the simulator's joint-space rig."""
        rig = load_rig(self.config) if self.config else load_sim_rig(joints)
        if rig.sim:
            task = self.task or default_task or rig.sim.task
            return apply_task_defaults(replace(rig, sim=replace(rig.sim, task=task)))
        if self.task:
            raise PesError(
                f"`task` applies only to the simulator, but {self.config} is a real rig."
            )
        return rig


class RigSession:
    """A running rig with a trajectory player and, unless it is unattended, an operator prompter."""

    def __init__(self, client: GraphClient, rig: Rig, unattended: bool) -> None:
        self.client = client
        self.rig = rig
        self.prompter = None if unattended else OperatorPrompter(client)
        self.player = TrajectoryPlayer(client, rig)

    def move_home(self, seed: int | None) -> None:
        """Move the arm home. In simulation, then reset the scene to the state for `seed`."""
        self.player.move_home()
        if self.rig.sim and seed is not None:
            self.client.start_episode(seed)
            self.player.wait_for_state()

    def wait_for_scene_reset(self, instruction: str, allow_skip: bool = False) -> bool:
        """With the arm disabled, wait for the operator. Return False if they choose to skip."""
        descriptions = {
            "": "Enter starts the arm",
            _GRIPPER_KEY: f"{_GRIPPER_KEY} and Enter toggles the gripper",
        }
        if allow_skip:
            descriptions[_SKIP_KEY] = f"{_SKIP_KEY} and Enter skips this episode"
        question = f"{instruction} {'; '.join(descriptions.values())}."
        while self.prompter and (answer := self.prompter.ask(question, descriptions)):
            if answer == _SKIP_KEY:
                return False
            self.player.set_gripper()
        return True

    def is_stop_requested(self) -> bool:
        """Return whether the operator has pressed Enter, and consume that input."""
        return bool(self.prompter and self.prompter.consume_input_line())


@contextmanager
def open_rig_session(
    rig: Rig, options: RigSessionOptions, record_directory: Path | None = None
) -> Iterator[RigSession]:
    """Start the graph for `rig`. The arm does not move until the operator confirms."""
    if options.unattended and not rig.sim:
        raise PesError("`unattended` applies only to the simulator. A real rig needs an operator.")
    rig.arm.require_home(rig.robot)
    if rig.sim:
        rig = replace(rig, sim=rig.sim.to_manual_reset())
    graph = describe_graph(
        rig, GraphOptions(record_directory=record_directory, namespace=options.namespace)
    )
    with start_graph(graph, separate_processes=True, private_domain=bool(rig.sim)) as running_graph:
        session = RigSession(running_graph.client, rig, options.unattended)
        if session.prompter:
            session.prompter.ask("Stand clear, then press Enter to move the arm home.", [""])
        yield session
