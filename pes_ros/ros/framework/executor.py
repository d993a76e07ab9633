"""An executor that reuses its wait set, and calls timer and subscription callbacks directly.

For every message, rclpy's executor builds a new wait set and wraps the callback in a task. Its
EventsExecutor does not, but that is experimental, is absent from Humble, and cannot await in a
service callback before rclpy 7.1.11.
"""

import time
from contextlib import suppress
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.waitable import Waitable

from pes_ros.core.actions import SECOND_NS

_BASE_SPIN_PERIOD_S = 1.0
"""The maximum delay of QoS events and action responses, which are not in the cached wait set."""


def dispatch_next_message(subscription: Any) -> bool:
    """Pass the next queued message to the subscription's callback, and return whether one was."""
    message_with_info = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    if message_with_info:
        subscription.callback(message_with_info[0])
    return bool(message_with_info)


class CachedWaitSetExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """Dispatches timers and subscriptions itself, and delegates other entities to rclpy."""

    def __init__(self) -> None:
        super().__init__()
        self._wake_condition = GuardCondition(None, None, context=self.context)
        self._next_base_spin_s = 0.0
        self._needs_base_spin = True

    def add_node(self, node: Any) -> bool:
        self.wake()
        return bool(super().add_node(node))

    def wake(self) -> None:
        """Invalidate the wait set. rclpy calls this when a node creates or destroys an entity."""
        self._needs_base_spin = True
        self._wake_condition.trigger()

    def spin_once(self, timeout_sec: float | None = None) -> None:
        """Wait up to `timeout_sec` for an entity to be ready, then run every ready callback."""
        until_base_spin_s = self._next_base_spin_s - time.monotonic()
        if self._needs_base_spin or until_base_spin_s <= 0:
            self._needs_base_spin = False
            self._spin_base_executor()
            self._rebuild_wait_set()
            return
        wait_set = self._wait_set
        wait_set.clear_entities()
        for add_to_wait_set, handle in self._wait_set_entries:
            add_to_wait_set(handle)
        wait_s = until_base_spin_s if timeout_sec is None else min(timeout_sec, until_base_spin_s)
        wait_set.wait(int(wait_s * SECOND_NS))
        if any(map(wait_set.get_ready_entities, ("service", "client"))):
            self._needs_base_spin = True
        # Subscriptions run before timers, so that after a delay a watchdog sees queued messages.
        for pointer in wait_set.get_ready_entities("subscription"):
            if self._needs_base_spin:
                return
            dispatch_next_message(self._subscriptions[pointer])
        for pointer in wait_set.get_ready_entities("timer"):
            timer = self._timers[pointer]
            if not self._needs_base_spin and timer.handle.is_timer_ready():
                timer.handle.call_timer()
                timer.callback()

    def _spin_base_executor(self) -> None:
        self._next_base_spin_s = time.monotonic() + _BASE_SPIN_PERIOD_S
        # With a zero timeout, rclpy raises once it has returned every ready callback.
        with suppress(TimeoutException):
            while True:
                task, entity, _ = self.wait_for_ready_callbacks(timeout_sec=0)
                task()
                task.result()
                self._needs_base_spin |= isinstance(entity, Waitable)

    def _rebuild_wait_set(self) -> None:
        subscriptions = self._list_executable_entities("subscriptions")
        timers = self._list_executable_entities("timers")
        clients = self._list_executable_entities("clients")
        services = self._list_executable_entities("services")
        # The two constants are the counts of guard conditions and events.
        entity_counts = len(subscriptions), 1, len(timers), len(clients), len(services), 0
        wait_set = rclpy_implementation.WaitSet(*entity_counts, self.context.handle)
        self._wait_set = wait_set
        self._wait_set_entries = [
            (add_to_wait_set, entity.handle)
            for add_to_wait_set, entities in (
                (wait_set.add_subscription, subscriptions),
                (wait_set.add_guard_condition, [self._wake_condition]),
                (wait_set.add_timer, timers),
                (wait_set.add_client, clients),
                (wait_set.add_service, services),
            )
            for entity in entities
        ]
        self._subscriptions = {entity.handle.pointer: entity for entity in subscriptions}
        self._timers = {timer.handle.pointer: timer for timer in timers}

    def _list_executable_entities(self, node_attribute: str) -> list[Any]:
        return [
            entity
            for node in self.get_nodes()
            for entity in getattr(node, node_attribute)
            if self.can_execute(entity)
        ]
