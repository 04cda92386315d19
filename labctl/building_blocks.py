"""Passes on the main names of the three lower packages. A stub can only name its own package."""

from typing import TYPE_CHECKING

import instruments
import procedures
import simulated_backends

if TYPE_CHECKING:
    from instruments import *  # noqa: F403
    from procedures import *  # noqa: F403
    from simulated_backends import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        for package in (instruments, procedures, simulated_backends):
            if name in package.__all__:
                return getattr(package, name)
        raise AttributeError(name)
