"""Random disturbances of a running graph: swaps, lens faults, takeovers and killed nodes."""

import os
import signal

import numpy as np

from pes_ros.errors import PesError
from pes_ros.ros.bringup.graph import NodeSpec
from pes_ros.ros.bringup.graph_runner import RunningGraph
from pes_ros.ros.client.virtual_gamepad import VirtualGamepad
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import get_shipped_policy_path
from pes_ros.vision.lenses.effects import LENSES

_SLOTS = "wrist", "scene"
_LENS_BY_POLICY = {"base": "none", "broken": "broken", "fisheye": "fisheye", "mask": "mask"}
_INCOMPATIBLE_POLICIES = ("lift", "base"), ("stack", "rgbd"), ("stack", "absent")
_KILL_WEIGHT = 3


class FaultInjector:
    """Each method that injects a fault returns the key under which the results count it."""

    def __init__(self, graph: RunningGraph, rng: np.random.Generator) -> None:
        self._graph = graph
        self._client = graph.client
        self._rng = rng
        self._gamepad = VirtualGamepad(graph.client)
        self._lenses = dict.fromkeys(_SLOTS, "none")
        self._nodes_to_kill: list[NodeSpec] = []
        self.recorder_kill_times_ns: list[int] = []

    def inject_random_fault(self, includes_kills: bool) -> str:
        faults = [
            self.swap_encoder,
            self.swap_incompatible_encoder,
            self.inject_lens_fault,
            self.take_over_control,
        ]
        if includes_kills:
            faults += [self.kill_node] * _KILL_WEIGHT
        return faults[self._rng.integers(len(faults))]()

    def swap_encoder(self) -> str:
        slot = self._rng.choice(_SLOTS)
        policy_name = str(self._rng.choice(list(_LENS_BY_POLICY)))
        self._lenses[slot] = _LENS_BY_POLICY[policy_name]
        self._set_lens(slot, self._lenses[slot])
        self._load_encoder(slot, "stack", policy_name)
        return "swaps"

    def swap_incompatible_encoder(self) -> str:
        try:
            self._load_encoder(self._rng.choice(_SLOTS), *self._rng.choice(_INCOMPATIBLE_POLICIES))
        except PesError:
            return "bad swaps refused"
        return "bad swaps taken"

    def inject_lens_fault(self) -> str:
        slot = self._rng.choice(_SLOTS)
        self._set_lens(slot, str(self._rng.choice([name for name in LENSES if name != "none"])))
        self._spin_for_random_duration()
        self._set_lens(slot, self._lenses[slot])
        return "lens faults"

    def take_over_control(self) -> str:
        """Steer with full stick deflections, which drive the arm into its limits."""
        self._gamepad.pressed_buttons.add("deadman")
        for _ in range(2):
            self._gamepad.set_axes(*self._rng.choice([-1.0, 0.0, 1.0], 4))
            self._spin_for_random_duration()
        self._gamepad.set_axes()
        self._gamepad.pressed_buttons.clear()
        self._client.spin_for(0.1)
        self._gamepad.press_button("go")
        return "takeovers"

    def kill_node(self) -> str:
        """Kill the next node other than the simulator and the arm, and wait for its restart."""
        if not self._nodes_to_kill:
            self._nodes_to_kill = [
                node for node in self._graph.graph.nodes if node.executable not in ("sim", "arm")
            ]
        client = self._client
        node = self._nodes_to_kill.pop(self._rng.integers(len(self._nodes_to_kill)))
        process_id = self._graph.process_ids[node]
        os.kill(process_id, signal.SIGKILL)
        if node.executable == "recorder":
            self.recorder_kill_times_ns.append(client.get_time_ns())
        client.wait_until(lambda: self._graph.process_ids[node] != process_id, "a new process")
        del client.diagnostics[node.name]
        client.wait_until(lambda: node.name in client.diagnostics, f"{node.name} to restart")
        client.wait_until_moving()
        return "kills"

    def _load_encoder(self, slot: str, task: str, policy_name: str) -> None:
        path = get_checkpoint_path(get_shipped_policy_path(task, policy_name), slot)
        self._client.set_remote_parameter(f"{slot}/encoder", "checkpoint", str(path))

    def _set_lens(self, slot: str, lens: str) -> None:
        self._client.set_remote_parameter(f"{slot}/camera", "lens", lens)

    def _spin_for_random_duration(self) -> None:
        self._client.spin_for(self._rng.uniform(0.3, 2.0))
