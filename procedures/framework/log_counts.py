"""Where to stop and look in a long series of cycles or reads."""

import math
from bisect import bisect_right


def log_counts(last: int, per_decade: int) -> list[int]:
    """From 1 to `last`, evenly spaced on a log axis."""
    points = math.ceil(per_decade * math.log10(last))
    return sorted({*(round(10 ** (n / per_decade)) for n in range(points)), last})


def share_of_time(counts: list[int], done: int, each: float, elapsed: float) -> float:
    """How much of such a series' time is over, after `done` cycles that take `each` seconds.

    The early looks take far longer than the cycles between them, so cycles are no measure of it.
    """
    if not (looks := bisect_right(counts, done)):
        return 0.0
    look = max(elapsed - done * each, 0) / looks
    return (done * each + looks * look) / (counts[-1] * each + len(counts) * look)
