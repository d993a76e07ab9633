"""Keeps the process-wide side effects of robosuite and OpenGL out of the host program."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_VARIABLES = "MUJOCO_GL", "PYOPENGL_PLATFORM", "LP_NUM_THREADS"
"""robosuite sets the first at import, MuJoCo the second, and our renderer the third."""


@contextmanager
def preserve_host_state() -> Iterator[None]:
    """Restore the OpenGL environment variables and the warnings filters after the block.

    Within the block, robosuite logs only errors. It otherwise warns at import about optional
    parts that no task uses, and logs each time that it builds a model.
    """

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    values = {name: os.environ.get(name) for name in _VARIABLES}
    logger = logging.getLogger("robosuite_logs")
    logger.addFilter(is_error)
    try:
        with warnings.catch_warnings():
            # robosuite's logo has an invalid escape sequence, which Python reports on compilation.
            warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*robosuite")
            yield
    finally:
        logger.removeFilter(is_error)
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
