"""What a program and its guardian say to each other, over the guardian's standard streams.

The program sends its `sys.path` and the orders, both pickled. The guardian answers READY, and the
program sends ARM. If the pipe then closes with no DISMISS, the guardian makes the bench safe.
"""

from pathlib import Path
from typing import NamedTuple

READY = b"labctl guardian ready"
ARM, DISMISS = b"a", b"d"


class Orders(NamedTuple):
    """All that the guardian needs, so that no file which the user may edit is read again."""

    locks: dict[str, Path]  # by address
    bench_file: bytes  # pickled apart, since to load it takes all of labctl's imports
    own_driver: bytes | None  # the same, for an analyser whose driver is the user's
    served: bool
