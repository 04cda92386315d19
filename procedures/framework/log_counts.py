"""Where to stop and look in a long series of cycles or reads."""

import math


def log_counts(last: int, per_decade: int) -> list[int]:
    """From 1 to `last`, evenly spaced on a log axis."""
    points = math.ceil(per_decade * math.log10(last))
    return sorted({*(round(10 ** (n / per_decade)) for n in range(points)), last})
