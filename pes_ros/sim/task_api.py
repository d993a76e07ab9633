"""All that another package needs to import to add a task. These names are stable.

An entry point in the group `pes_ros.tasks` refers to a `TaskSpec`. examples/plugin has one.
"""

from pes_ros.sim.tasks.base import CLOSED, OPEN, TaskDefinition, create_top_down_action
from pes_ros.sim.tasks.spec import TaskSpec

__all__ = ["CLOSED", "OPEN", "TaskDefinition", "TaskSpec", "create_top_down_action"]
