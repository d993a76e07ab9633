"""A node that sets a running graph's parameters, calls its services and tracks its status."""

import posixpath
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import Executor
from rclpy.parameter import Parameter
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger

from pes_ros.config.monitor import RecoveryStep
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.messages.status import (
    ArmStatus,
    EpisodeOutcome,
    RecorderStatus,
    RecoveryStatus,
    parse_diagnostics,
)
from pes_ros.ros.framework.node import LATCHED_QOS, RECORDING_QOS, PesNode
from pes_ros.system.signals import defer_stop_signals

_DEFAULT_TIMEOUT_S = 60.0
_EPISODE_TIMEOUT_S = 120.0
_STOP_TIMEOUT_S = 2.0
_SPIN_TIMEOUT_S = 0.05


class GraphClient(PesNode):
    """The Python equivalent of `ros2 param set` and `ros2 service call`.

    A blocking method spins `executor`, including any other nodes on it, until it returns.
    Node and service names are relative to the client's namespace.
    """

    def __init__(self, executor: Executor, namespace: str = topics.NAMESPACE) -> None:
        super().__init__("operator", namespace, context=executor.context)
        # `Node.executor` is only a weak reference.
        self._executor = executor
        executor.add_node(self)
        self.outcomes: list[EpisodeOutcome] = []
        """The simulator's outcomes since the last `start_episode`."""
        self.arm_status: ArmStatus | None = None
        self.recorder_status: RecorderStatus | None = None
        self.recovery_steps: dict[str, RecoveryStep] = {}
        """By slot, the step of recovery that is in effect."""
        self.policy_problem: str | None = None
        """Empty while the policy publishes actions. None until its first status arrives."""
        self.diagnostics: dict[str, dict[str, str]] = {}
        """The latest diagnostic values, by fully qualified node name."""
        self._clients_by_name: dict[str, Any] = {}
        self.subscribe_status(topics.SIM_OUTCOME, EpisodeOutcome, self.outcomes.append)
        self.subscribe_status(topics.ARM_STATUS, ArmStatus, self._on_arm_status)
        self.subscribe_status(topics.RECORDER_STATUS, RecorderStatus, self._on_recorder_status)
        self.subscribe_status(topics.POLICY_RECOVERY, RecoveryStatus, self._on_recovery_status)
        self.subscribe(topics.POLICY_STATUS, self._on_policy_status, LATCHED_QOS)
        self.subscribe(topics.DIAGNOSTICS, self._on_diagnostics, RECORDING_QOS)

    def wait_until(
        self,
        condition: Callable[[], object],
        description: str,
        timeout_s: float = _DEFAULT_TIMEOUT_S,
    ) -> None:
        """Spin until `condition` is true. On timeout, raise a `PesError` with `description`."""
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline_s:
                messages = {node: values["message"] for node, values in self.diagnostics.items()}
                raise PesError(
                    f"Timed out after {timeout_s:g} s waiting for {description}. "
                    f"Diagnostics: {messages}"
                )
            self._spin_once()

    def spin_for(self, duration_s: float) -> None:
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s:
            self._spin_once()

    def get_diagnostic(self, node: str, key: str = "message") -> str:
        """Return a diagnostic value of `node`, such as `wrist/encoder`, or "" if it has none."""
        return self.diagnostics.get(posixpath.join(self.get_namespace(), node), {}).get(key, "")

    def get_arm_status(self) -> ArmStatus:
        """Return the arm's latest status, after waiting for the first one if necessary."""
        self.wait_until(lambda: self.arm_status, "the arm node")
        assert self.arm_status
        return self.arm_status

    def wait_until_moving(self) -> None:
        self.wait_until(lambda: self.arm_status and not self.arm_status.code, "the arm to move")

    def wait_for_policy(self) -> None:
        self.wait_until(lambda: self.policy_problem == "", "the policy to publish actions")

    def wait_for_normal_cameras(self) -> None:
        self.wait_until(
            lambda: set(self.recovery_steps.values()) == {RecoveryStep.NONE},
            "the end of all recovery from camera faults",
        )

    def wait_for_recorder(self) -> None:
        self.wait_until(
            lambda: self.recorder_status and not self.recorder_status.problem,
            "the recorder to be ready",
        )

    def set_remote_parameter(self, node: str, name: str, value: object) -> None:
        """Set a parameter of `node`. If it rejects the value, raise `PesError` with its reason."""
        parameter = Parameter(name, value=value).to_parameter_msg()
        request = SetParameters.Request(parameters=[parameter])
        (result,) = self._call_service(SetParameters, f"{node}/set_parameters", request).results
        if not result.successful:
            raise PesError(result.reason)

    def enable_arm(self, enabled: bool) -> None:
        self._call_service(SetBool, topics.ARM_ENABLE, SetBool.Request(data=enabled))

    def stop_arm(self) -> None:
        """Disable the arm. A timeout is ignored, because on Ctrl-C the arm node exits first."""
        request = SetBool.Request(data=False)
        with suppress(PesError):
            self._call_service(SetBool, topics.ARM_ENABLE, request, _STOP_TIMEOUT_S)

    def send_arm_home(self) -> None:
        self.call_trigger(topics.ARM_HOME)

    def call_trigger(self, service: str) -> str:
        """Call a Trigger service and return its message. On failure, raise it as a `PesError`."""
        response = self._call_service(Trigger, service, Trigger.Request())
        if not response.success:
            raise PesError(response.message)
        return str(response.message)

    def start_episode(self, seed: int) -> None:
        """Reset the simulator to the initial state for `seed`."""
        self.set_remote_parameter("sim", "seed", seed)
        self.call_trigger(topics.SIM_RESET)
        self.outcomes.clear()

    def run_episode(self, seed: int) -> bool:
        """Run one simulated episode to its end, and return whether it succeeded."""
        self.start_episode(seed)
        return self.wait_for_outcome(seed)

    def wait_for_outcome(self, seed: int) -> bool:
        """Wait for the simulated episode for `seed` to end, and return whether it succeeded."""
        self.wait_until(
            lambda: self.outcomes and self.outcomes[-1].seed == seed,
            f"the outcome of the episode with seed {seed}",
            _EPISODE_TIMEOUT_S,
        )
        return self.outcomes[-1].success

    def _on_arm_status(self, status: ArmStatus) -> None:
        self.arm_status = status

    def _on_recorder_status(self, status: RecorderStatus) -> None:
        self.recorder_status = status

    def _on_recovery_status(self, status: RecoveryStatus) -> None:
        self.recovery_steps = status.steps

    def _on_policy_status(self, message: String) -> None:
        self.policy_problem = message.data

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.diagnostics.update(parse_diagnostics(message))

    def _spin_once(self) -> None:
        # Inside rclpy's C++ code, a KeyboardInterrupt would be converted to another exception.
        with defer_stop_signals():
            self._executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)

    def _call_service(
        self, service_class: Any, name: str, request: Any, timeout_s: float = _DEFAULT_TIMEOUT_S
    ) -> Any:
        if name not in self._clients_by_name:
            self._clients_by_name[name] = self.create_client(service_class, name)
        client = self._clients_by_name[name]
        self.wait_until(client.service_is_ready, f"the service {name}", timeout_s)
        future = client.call_async(request)
        self.wait_until(future.done, f"a response from {name}", timeout_s)
        return future.result()
