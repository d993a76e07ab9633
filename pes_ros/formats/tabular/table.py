"""One episode of another tool's dataset, as named columns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import require_known
from pes_ros.formats.import_map import ValueSelector

ImageReader = Callable[[], Iterable[ImageArray]]
"""Returns a camera's RGB (height, width, 3) images, one per step."""


@dataclass(frozen=True, kw_only=True)
class EpisodeTable:
    """The numeric and image columns of an episode of n steps."""

    name: str
    steps: Array
    """(n,) integer number of periods since the start."""
    columns: Mapping[str, Array]
    """The (n, width) values of each numeric column."""
    cameras: Mapping[str, ImageReader]
    """The reader of each image column."""
    value_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of a numeric column's values, if the source states them."""
    task: str | None = None
    rate_hz: float | None = None
    robot_name: str | None = None
    bottom_up: Collection[str] = ()
    """The image columns that the source declares as stored with the bottom row first."""
    late_columns: Collection[str] = ()
    """The columns that were measured after their row's action. If any was, so was each image."""

    def align_rows(self) -> "EpisodeTable":
        """Return a table whose observations precede their row's action, which may drop a row.

        The cameras keep their last image, for which there is then no step.
        """
        if not self.late_columns:
            return self
        columns = {
            name: values[:-1] if name in self.late_columns else values[1:]
            for name, values in self.columns.items()
        }
        return replace(self, steps=self.steps[:-1], columns=columns, late_columns=())

    def select_values(self, selector: ValueSelector, count: int) -> Array:
        """Return the (n, count) values that `selector` names."""
        require_known("column", selector.source, self.columns)
        names = self.value_names.get(selector.source, ())
        return selector.select_values(self.columns[selector.source], names, count)

    def describe_columns(self) -> str:
        """Return an indented line for each column, with its width and range."""
        lines = [f"  {name}: images" for name in self.cameras]
        for name, values in self.columns.items():
            value_names = self.value_names.get(name)
            name_list = f" ({', '.join(value_names)})" if value_names else ""
            value_range = f"from {values.min():.3g} to {values.max():.3g}"
            lines.append(f"  {name}: {values.shape[1]} values{name_list}, {value_range}")
        return "\n".join(lines)
