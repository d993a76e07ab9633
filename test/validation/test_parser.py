import math
import traceback
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.validation.field_types import (
    Choices,
    Interval,
    NonNegativeInt,
    PathOrName,
    PositiveFloat,
    format_interval,
)
from pes_ros.validation.parser import parse_value, validate_argument, validate_fields


class Color(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass(frozen=True)
class MotorSettings:
    speed: PositiveFloat
    count: NonNegativeInt
    mode: Literal["hold", "off"] = "hold"

    def __post_init__(self):
        validate_fields(self)
        if self.speed > 10 * max(self.count, 1):
            raise PesError("speed exceeds what count allows.")


@dataclass(frozen=True)
class MachineSettings:
    motors: dict[str, MotorSettings] = field(default_factory=dict)
    offset: tuple[float, float] = (0.0, 0.0)
    tags: tuple[str, ...] = ()
    enabled: bool = False
    gain: Annotated[float, Interval(ge=0, lt=1)] | None = None
    color: Color = Color.RED


def test_plain_data_becomes_nested_dataclasses():
    content = {
        "motors": {"left": {"speed": 2, "count": 0, "mode": False}},
        "offset": [1, 2.5],
        "gain": None,
        "color": "blue",
    }
    machine = parse_value(MachineSettings, content)
    motors = {"left": MotorSettings(speed=2.0, count=0, mode="off")}
    assert machine == MachineSettings(motors=motors, offset=(1.0, 2.5), color=Color.BLUE)
    assert type(machine.motors["left"].speed) is type(machine.offset[0]) is float


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"gian": 0.5}, "Unknown key 'gian'. Did you mean 'gain'?"),
        ({"gain": 1}, "gain must be in [0, 1), got 1."),
        ({"gain": "0.5"}, "gain: expected a number, got '0.5'."),
        ({"gain": True}, "gain: expected a number, got True."),
        ({"gain": math.nan}, "gain: expected a number, got nan."),
        ({"offset": [0, -math.inf]}, "offset[1]: expected a number, got -inf."),
        ({"offset": [0, 10**400]}, "offset[1]: expected a number"),
        ({"offset": [0]}, "offset: expected a list of 2 values, got [0]."),
        ({"offset": None}, "offset: expected a list of 2 values, got None."),
        ({"tags": "ab"}, "tags: expected a list, got 'ab'."),
        ({"tags": {"a"}}, "tags: expected a list"),
        ({"tags": [7]}, "tags[0]: expected a string, got 7. Put it in quotes."),
        ({"tags": [b"a"]}, "tags[0]: expected a string"),
        ({"enabled": 1}, "enabled: expected true or false, got 1."),
        ({"enabled": "yes"}, "enabled: expected true or false"),
        ({"color": "bleu"}, "Unknown color 'bleu'. Did you mean 'blue'? Choose from: red, blue."),
        ({"color": False}, "color: expected a string"),
        ({"motors": {1: {}}}, "motors: expected `name: value` entries"),
        ({"motors": {"a": {}}}, "motors.a: speed, count must be given"),
        ({"motors": {"a": {"sped": 1}}}, "Unknown key in motors.a: 'sped'. Did you mean 'speed'?"),
        ({"motors": {"a": {"speed": 0, "count": 1}}}, "motors.a.speed must be positive, got 0"),
        ({"motors": {"a": {"speed": 1, "count": 1.0}}}, "motors.a.count: expected an integer"),
        ({"motors": {"a": {"speed": 1, "count": True}}}, "motors.a.count: expected an integer"),
        ({"motors": {"a": {"speed": 99, "count": 1}}}, "motors.a: speed exceeds what count"),
        ([], "top level: expected `name: value` entries, got []."),
    ],
)
def test_invalid_data_is_reported_with_its_dotted_key(content, message):
    with pytest.raises(PesError) as error:
        parse_value(MachineSettings, content)
    assert str(error.value).startswith(message)


def test_direct_construction_is_validated_and_names_the_parameter():
    assert MotorSettings(speed=np.float32(0.5), count=np.int64(1)).count == 1
    with pytest.raises(PesError, match=r"^`count` must be non-negative, got -1\.$"):
        MotorSettings(speed=1.0, count=-1)
    with pytest.raises(PesError, match="Unknown `mode` 'hod'"):
        MotorSettings(speed=1.0, count=1, mode="hod")


def test_choices_are_read_at_each_validation():
    names = ["compact"]
    annotation = Annotated[str, Choices(names)]
    with pytest.raises(PesError, match="Choose from: compact"):
        validate_argument("encoder", "tiny", annotation)
    names.append("tiny")
    assert parse_value(annotation, "tiny") == "tiny"


def test_aliased_data_expands_neither_in_validation_nor_in_the_traceback():
    value = ["x"] * 1000
    for _ in range(5):
        value = [value] * 1000
    with pytest.raises(PesError) as error:
        parse_value(dict[str, tuple[tuple[tuple[float, ...], ...], ...]], {"a": value})
    assert str(error.value).startswith("a[0][0][0]: expected a number")
    assert len("".join(traceback.format_exception(error.value))) < 3000


def test_paths_resolve_against_the_base_directory(tmp_path):
    (tmp_path / "model").touch()
    assert parse_value(Path, "new", base_directory=tmp_path) == tmp_path / "new"
    assert parse_value(Path, "/data", base_directory=tmp_path) == Path("/data")
    names = parse_value(list[PathOrName], ["model", "org/model", ""], base_directory=tmp_path)
    assert names == [str(tmp_path / "model"), "org/model", ""]
    with pytest.raises(PesError, match="out: expected a path, got ''"):
        parse_value(Path, "", "out", base_directory=tmp_path)


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        (Interval(ge=2), "at least 2"),
        (Interval(gt=2), "greater than 2"),
        (Interval(le=2), "at most 2"),
        (Interval(lt=2), "less than 2"),
        (Interval(gt=0, le=1), "in (0, 1]"),
    ],
)
def test_interval_is_formatted_with_its_open_and_closed_ends(interval, text):
    assert format_interval(interval) == text
