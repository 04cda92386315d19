"""What a program and its guardian say to each other, over the guardian's standard streams.

The program sends its `sys.path` and the orders, both pickled. The guardian answers READY, and the
program sends ARM. Each WORD after that is followed by a pickled address and what its driver left.
If the pipe then closes with no DISMISS, the guardian makes the bench safe.
"""

from pathlib import Path
from typing import NamedTuple

READY = b"labctl guardian ready"
ARM, WORD, DISMISS = b"a", b"w", b"d"


class Orders(NamedTuple):
    """All that the guardian needs, so that no file which the user may edit is read again."""

    locks: dict[str, Path]  # by address
    bench: bytes  # its file and instruments, pickled apart: to load them takes labctl's imports
    plugged_in: bool  # some driver is the user's
    served: bool
