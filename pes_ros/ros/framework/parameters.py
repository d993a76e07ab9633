"""Declaration of a settings dataclass as ROS parameters, and their changes at run time."""

from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import MISSING, asdict, fields, is_dataclass
from functools import reduce
from operator import getitem
from types import UnionType
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.exceptions import ParameterNotDeclaredException
from rclpy.parameter import Parameter
from rclpy.task import Future

from pes_ros.errors import PesError
from pes_ros.ros.framework.node import PesNode
from pes_ros.ros.framework.parameter_descriptions import describe_settings
from pes_ros.ros.framework.saved_parameters import SAVED_PARAMETERS
from pes_ros.validation.parser import parse_value

Settings = TypeVar("Settings")
Prepared = TypeVar("Prepared")


def declare_settings(
    node: PesNode,
    settings_class: type[Settings],
    mutable_fields: Collection[str] = (),
    defaults: Settings | None = None,
) -> Settings:
    """Declare a parameter for each field of `settings_class`, and return the validated settings.

    Parameters outside `mutable_fields` are read-only. `defaults` overrides the class's defaults.
    """
    # A value that was set before a restart takes precedence over the command line.
    for name, value in SAVED_PARAMETERS.get_values(node.get_fully_qualified_name()).items():
        node._parameter_overrides[name] = Parameter(name, value=value)
    settings = parse_value(
        settings_class, _declare_section(node, settings_class, "", mutable_fields, defaults)
    )
    for description in describe_settings(settings):
        if node.has_parameter(description.name):
            # The descriptor is changed in place: `set_descriptor` rejects a read-only parameter.
            descriptor = node.describe_parameter(description.name)
            descriptor.description = description.text
            descriptor.additional_constraints = description.constraints
    return settings


def get_override_keys(node: PesNode, section: str) -> list[str]:
    """Return the keys directly under `section` among the parameters that the node was given."""
    # rclpy has no public way to list overrides before they are declared.
    names = (name for name in node._parameter_overrides if name.startswith(f"{section}."))
    return sorted({name[len(section) + 1 :].partition(".")[0] for name in names})


def _declare_section(
    node: PesNode,
    settings_class: Any,
    prefix: str,
    mutable_fields: Collection[str],
    defaults: object,
) -> dict[str, object]:
    values: dict[str, object] = {}
    annotations = get_type_hints(settings_class)
    for field in fields(settings_class):
        default = getattr(defaults, field.name, None if field.default is MISSING else field.default)
        value = _declare_value(
            node, annotations[field.name], prefix + field.name, mutable_fields, default
        )
        if value is not None:
            values[field.name] = value
    return values


def _declare_value(
    node: PesNode, annotation: Any, name: str, mutable_fields: Collection[str], default: Any
) -> object:
    """Declare one parameter, or a section of them. Return None for one that is not set."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is UnionType and is_dataclass(arguments[0]):
        is_set = default is not None or get_override_keys(node, name)
        return (
            _declare_section(node, arguments[0], f"{name}.", mutable_fields, default)
            if is_set
            else None
        )
    if is_dataclass(annotation):
        return _declare_section(node, annotation, f"{name}.", mutable_fields, default)
    if origin is dict:
        entries = dict.fromkeys(get_override_keys(node, name)) | (default or {})
        return {
            key: _declare_value(node, arguments[1], f"{name}.{key}", mutable_fields, entry)
            for key, entry in entries.items()
        }
    # `parse_value` checks the types, and accepts 1 for 1.0 where ROS would not.
    read_only = name.partition(".")[0] not in mutable_fields
    descriptor = ParameterDescriptor(read_only=read_only, dynamic_typing=True)
    # ROS cannot infer a type for an empty list.
    parameter = node.declare_parameter(name, None if default == () else default, descriptor)
    return _to_builtin(parameter.value)


def _to_builtin(value: object) -> object:
    return value.tolist() if isinstance(value, array) else value


class MutableSettings(Generic[Settings, Prepared]):
    """Changes a node's settings between two of its callbacks, without blocking the executor.

    `prepare` does the slow work on a worker thread. It receives the new settings and the names of
    the parameters that were set, even to their current values. `apply` then installs its result
    on the node's thread. A `PesError` from either changes nothing, and becomes the reply's reason.
    """

    def __init__(
        self,
        node: PesNode,
        initial: Settings,
        prepare: Callable[[Settings, Collection[str]], Prepared],
        apply: Callable[[Prepared], None] = lambda _: None,
    ) -> None:
        self.current = initial
        self._node = node
        self._prepare = prepare
        self._apply = apply
        self._prepared_results: list[Prepared] = []
        self._worker = ThreadPoolExecutor(1)
        node.add_on_set_parameters_callback(self._on_set_parameters)
        # rclpy's handlers are synchronous, which would stall the node while a file loads.
        handlers = {
            SetParameters: self._on_set_request,
            SetParametersAtomically: self._on_atomic_set_request,
        }
        for service in node.services:
            service.callback = handlers.get(service.srv_type, service.callback)

    async def _on_set_request(self, request: Any, response: Any) -> Any:
        response.results = [await self._set_parameters([message]) for message in request.parameters]
        return response

    async def _on_atomic_set_request(self, request: Any, response: Any) -> Any:
        response.result = await self._set_parameters(request.parameters)
        return response

    async def _set_parameters(self, messages: Sequence[Any]) -> SetParametersResult:
        parameters = [Parameter.from_parameter_msg(message) for message in messages]
        try:
            if changes := self._select_changes(parameters):
                preparation = self._worker.submit(
                    self._prepare, self._merge_changes(changes), changes
                )
                executor = self._node.executor
                completion = Future(executor=executor)
                preparation.add_done_callback(
                    lambda _: (completion.set_result(None), executor.wake())
                )
                await completion
                self._prepared_results = [preparation.result()]
            return self._node.set_parameters_atomically(parameters)
        except Exception as error:  # The node must survive any error from loading a bad file.
            return self._reject_change(error)
        finally:
            self._prepared_results = []

    def _on_set_parameters(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        try:
            if changes := self._select_changes(parameters):
                settings = self._merge_changes(changes)
                self._apply(
                    self._prepared_results[0]
                    if self._prepared_results
                    else self._prepare(settings, changes)
                )
                self.current = settings
                self.save_values(changes)
                self._node.publish_diagnostics()
        except PesError as error:
            return self._reject_change(error)
        return SetParametersResult(successful=True)

    def save_values(self, changes: Mapping[str, object]) -> None:
        """Store the parameter values with which the node starts again after a crash."""
        values = {name: _to_builtin(value) for name, value in changes.items()}
        try:
            SAVED_PARAMETERS.update(self._node.get_fully_qualified_name(), values)
        except OSError as error:
            self._node.get_logger().error(f"A restart would lose {', '.join(values)}: {error}")

    def _select_changes(self, parameters: Sequence[Parameter]) -> dict[str, object]:
        return {
            parameter.name: parameter.value
            for parameter in parameters
            if parameter.name.partition(".")[0] in vars(self.current)
        }

    def _merge_changes(self, changes: Mapping[str, object]) -> Settings:
        values = asdict(self.current)  # type: ignore[call-overload]
        for name, value in changes.items():
            *sections, key = name.split(".")
            reduce(getitem, sections, values)[key] = _to_builtin(value)
        return parse_value(type(self.current), values)

    def _reject_change(self, error: Exception) -> SetParametersResult:
        is_user_error = isinstance(error, PesError | ParameterNotDeclaredException)
        reason = str(error) if is_user_error else repr(error)
        self._node.get_logger().warning(f"Refused: {reason}")
        return SetParametersResult(successful=False, reason=reason)
