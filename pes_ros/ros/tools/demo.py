"""The demos: run a policy in the simulator, change its cameras, and recover."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from pes_ros.config.monitor import MONITOR_HOLD, MONITOR_OFF, MonitorSettings
from pes_ros.ros.tools.demo_runner import DemoPhase, start_demo
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.sim.tasks.registry import get_task_spec
from pes_ros.system.paths import get_shipped_policy_path
from pes_ros.vision.faults.viewpoint import ZERO_OFFSET

_BUMP_OFFSET = [0.03, 0.0, 0.0, 0.0, 7.0, 4.0]
"""Meters and degrees."""
_NORMAL_VALUES = {
    "camera_offset": [*ZERO_OFFSET],
    "lens_seed": 0,
    "lens": "none",
    "disconnect": False,
}


def run_fault_demo(task: str, seeds: range, crack_seed: int, video: Path) -> list[DemoPhase]:
    """Run `seeds` with clean cameras, a bump, a crack and a lost camera, with all recovery enabled.

    Then move both cameras, which the monitors refuse, and swap in another policy's encoders. The
    graph is not restarted between the phases. The run is recorded to the file `video`.
    """
    with start_demo(task, seeds, MonitorSettings().with_recovery(), video) as demo:

        def run_fault_phase(name: str, title: str, slot: str, **values: object) -> None:
            def set_values(new_values: Mapping[str, object]) -> None:
                for parameter in values:
                    demo.set_parameter(f"{slot}/camera", parameter, new_values[parameter])

            demo.run_phase(name, title, apply_fault=partial(set_values, values))
            set_values(_NORMAL_VALUES)
            demo.client.wait_for_normal_cameras()

        demo.run_phase("clean", "The policy with its own cameras")
        run_fault_phase("bumped", "The scene camera is bumped", "scene", camera_offset=_BUMP_OFFSET)
        title = f"The wrist lens cracks at random (seed {crack_seed})"
        run_fault_phase("cracked", title, "wrist", lens_seed=crack_seed, lens="broken")
        run_fault_phase("lost", "The scene camera is unplugged", "scene", disconnect=True)

        moved_views = get_task_spec(task).moved_views
        demo.set_parameter("policy", "allow_missing_camera", False)
        for slot, view in moved_views.items():
            demo.set_parameter(f"{slot}/camera", "view", view)
        demo.run_phase("damaged", "Both cameras are moved, so the arm holds")
        for slot in moved_views:
            checkpoint = get_checkpoint_path(get_shipped_policy_path(task, "moved"), slot)
            demo.set_parameter(f"{slot}/encoder", "checkpoint", str(checkpoint))
        demo.run_phase("stitched", "Another policy's encoders, swapped in by parameter")
    return demo.phases


def run_monitor_demo(task: str, seeds: range, crack_seed: int, video: Path) -> list[DemoPhase]:
    """Set the wrist lens to `broken` in each episode: with no monitor, a hold, and `auto_swap`.

    The run is recorded to the file `video`.
    """
    own_checkpoint = str(get_checkpoint_path(get_shipped_policy_path(task, "base"), "wrist"))
    with start_demo(task, seeds, MonitorSettings(), video) as demo:
        demo.set_parameter("wrist/camera", "lens_seed", crack_seed)
        set_lens = partial(demo.set_parameter, "wrist/camera", "lens")
        set_encoder_parameter = partial(demo.set_parameter, "wrist/encoder")

        def restore_camera() -> None:
            set_lens("none")
            set_encoder_parameter("checkpoint", own_checkpoint)

        for name, title, monitor_mode, auto_swap in (
            ("unwatched", "The lens cracks, with the monitor off", MONITOR_OFF, False),
            ("held", "The lens cracks, and the monitor may hold the arm", MONITOR_HOLD, False),
            ("stitched", "The lens cracks, with auto_swap", MONITOR_HOLD, True),
        ):
            set_encoder_parameter("monitor", monitor_mode)
            set_encoder_parameter("auto_swap", auto_swap)
            demo.run_phase(name, title, restore_camera, partial(set_lens, "broken"))
    return demo.phases
