"""The tasks by name, and the names of scenes. This module does not import the simulator."""

from dataclasses import replace
from typing import get_args

from pes_ros.config.rig import SimSettings
from pes_ros.errors import PesError, describe_unknown_name
from pes_ros.sim.host_state import preserve_host_state
from pes_ros.sim.tasks.spec import TaskSpec
from pes_ros.system.plugins import Registry

ROBOSUITE_PREFIX = "robosuite:"
"""A task name with this prefix is an unmodified robosuite environment."""

_ARMS = get_args(SimSettings.__annotations__["arm"])
_ROBOSUITE_HORIZON = 1000
_ROBOMIMIC_HORIZONS = {"Lift": 400, "PickPlaceCan": 400, "NutAssemblySquare": 400, "ToolHang": 700}
_FULL_REACH_M = (-1.2, -1.2, -0.5), (1.2, 1.2, 1.3)
"""robosuite has no workspace limit, so its environments get one beyond the arm's reach."""


def _create_robosuite_spec(environment: str, instruction: str) -> TaskSpec:
    """Return the task that robomimic evaluates: no workspace, no joint bounds, and its horizon."""
    return TaskSpec(
        environment=environment,
        instruction=instruction,
        max_steps=_ROBOMIMIC_HORIZONS.get(environment, _ROBOSUITE_HORIZON),
        workspace_m=_FULL_REACH_M,
        # Many of robomimic's successful demonstrations would trigger this stop.
        checks_joint_bounds=False,
    )


def _create_builtin_tasks() -> dict[str, TaskSpec]:
    def create_spec(module: str, environment: str, instruction: str) -> TaskSpec:
        return TaskSpec(
            environment=environment,
            instruction=instruction,
            definition=f"{__package__}.{module}:{module.title()}Task",
            hard_reset=False,
        )

    tasks = {
        "lift": create_spec("lift", "Lift", "lift the cube"),
        "stack": create_spec("stack", "Stack", "stack the red cube on the green cube"),
        "push": create_spec("push", "Lift", "push the cube away"),
        "can": create_spec("can", "PickPlaceCan", "put the can in its bin"),
        "door": create_spec("door", "Door", "open the door"),
        "reach": create_spec("reach", "Lift", "reach for the cube"),
    }
    tasks["can"] = replace(tasks["can"], side_view="robot0_robotview")
    # The instruction is the task text that imported demonstrations and their policies store.
    tasks["square"] = replace(
        _create_robosuite_spec("NutAssemblySquare", instruction="NutAssemblySquare"),
        definition=f"{__package__}.square:SquareTask",
        hard_reset=False,
    )
    for name in ("push", "stack", "door"):
        tasks[f"{name}_fixed"] = replace(tasks[name], fixed=True)
    for domain, container, descriptions in (
        ("source", "tray", ("red can", "green block", "blue box")),
        ("target", "plate", ("yellow sponge", "purple cup")),
    ):
        for description in descriptions:
            object_name = description.split()[-1]
            spec = create_spec("place", domain, f"put the {description} on the {container}")
            tasks[f"{domain}_{object_name}"] = replace(spec, object_name=object_name)
    return tasks


BUILTIN_TASKS = _create_builtin_tasks()
TASKS: Registry[TaskSpec] = Registry("task", "pes_ros.tasks", BUILTIN_TASKS)
"""The built-in and installed tasks. Look one up with `get_task_spec`."""


def get_task_spec(name: str) -> TaskSpec:
    """Return a built-in task, an installed one or `robosuite:NAME`, or raise `PesError`.

    The name of a robosuite environment is checked only when the simulator loads it.
    """
    if name.startswith(ROBOSUITE_PREFIX):
        environment = name.removeprefix(ROBOSUITE_PREFIX)
        return _create_robosuite_spec(environment, get_environment_instruction(environment))
    if name not in TASKS:
        raise PesError(
            f"{describe_unknown_name('task', name, TASKS)} For any robosuite environment, write "
            f"{ROBOSUITE_PREFIX}NAME, such as {ROBOSUITE_PREFIX}ToolHang."
        )
    # A plugin's module may import robosuite.
    with preserve_host_state():
        spec: object = TASKS[name]
    if not isinstance(spec, TaskSpec):
        raise PesError(f"The entry point of the task {name!r} must be a TaskSpec, got {spec!r}.")
    return spec


def get_environment_instruction(environment: str) -> str:
    """Return the instruction of a robosuite environment: our own task's, or else its name."""
    specs = BUILTIN_TASKS.values()
    return next(
        (spec.instruction for spec in specs if spec.environment == environment), environment
    )


def format_scene_name(task: str, arm: str) -> str:
    """Return the name of a task with an arm: `stack` for the Panda, and `stack-UR5e` otherwise."""
    get_task_spec(task)
    return task if arm == SimSettings.arm else f"{task}-{arm}"


def parse_scene_name(scene: str) -> tuple[str, str]:
    """Return the task and the arm of a name from `format_scene_name`."""
    task, _, arm = scene.rpartition("-")
    return (task, arm) if arm in _ARMS else (scene, SimSettings.arm)


def get_stored_scene_name(scene: str) -> str:
    """Return the scene name that episodes store.

    All tasks of a domain have the same stored name, so that they can share a dataset.
    """
    task, arm = parse_scene_name(scene)
    if task in BUILTIN_TASKS and BUILTIN_TASKS[task].object_name:
        domain = BUILTIN_TASKS[task].environment
        task = next(name for name, spec in BUILTIN_TASKS.items() if spec.environment == domain)
    return format_scene_name(task, arm)
