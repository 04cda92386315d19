"""A user's own procedures, analyses, device models and drivers.

A plug-in is Python code, so it is loaded only when the user names it or has installed it. No
bench file, preset, plan or run can name one.
"""

import importlib.metadata
import importlib.util
import os
import sys
import traceback
from functools import cache
from pathlib import Path

from instruments.core.errors import Refused

LOADED: list[Path] = []


def load_plugin(path: str | Path) -> None:
    """Run a Python file once, so that what it defines can be used by name."""
    path = Path(path).expanduser().resolve()
    if path in LOADED:
        return
    spec = importlib.util.spec_from_file_location(f"labctl_plugin_{len(LOADED)}", path)
    if not (path.is_file() and spec and spec.loader):
        raise Refused(f"There is no Python file {path}.")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    LOADED.append(path)  # first, since the plug-in may itself look something up
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        LOADED.remove(path)
        lines = (
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        )
        place = "".join(f", line {line}" for line in list(lines)[-1:])
        raise Refused(
            f"The plug-in {path}{place} failed: {type(error).__name__}: {error}"
        ) from error


@cache
def load_standing_plugins() -> None:
    """The files in LABCTL_PLUGINS, and the entry points of the group `labctl.plugins`."""
    for path in filter(None, os.environ.get("LABCTL_PLUGINS", "").split(os.pathsep)):
        load_plugin(path)
    for entry in importlib.metadata.entry_points(group="labctl.plugins"):
        try:
            entry.load()
        except Exception as error:
            raise Refused(f"The installed plug-in '{entry.name}' failed: {error}") from error
