"""Reading the YAML files that users write."""

from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import ReaderError

from pes_ros.core.size_limits import MAX_YAML_BYTES, require_within_limit
from pes_ros.errors import PesError

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()


def read_yaml(path: Path) -> object:
    """Return the content of `path` as plain data. The safe loader constructs no objects.

    The caller prefixes a `PesError` with the file's role and path.
    """
    try:
        require_within_limit("file size in bytes", path.stat().st_size, MAX_YAML_BYTES)
        content = path.read_bytes()
        return YAML(typ="safe", pure=True).load(content)
    except RecursionError as error:
        raise PesError("the content is nested too deeply.") from error
    except ReaderError as error:
        raise PesError(f"byte {error.position} is not text. Save the file as UTF-8.") from error
    except YAMLError as error:
        message = str(error)
        if _NO_BREAK_SPACE in content:
            message += "\nThe file has a no-break space, which YAML does not treat as whitespace."
        raise PesError(message) from error
    except (OSError, ValueError) as error:
        raise PesError(str(error)) from error
