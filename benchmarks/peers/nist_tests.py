"""The 15 tests of SP 800-22 on 1 Mbit. sp80022suite wraps NIST's C code."""

from pathlib import Path

import numpy as np
from harness import Peer, Row, Stopwatch, Turn

SETTINGS = {
    "frequency": (),
    "block_frequency": (128,),
    "cumulative_sums": (),
    "runs": (),
    "longest_run_of_ones": (),
    "rank": (),
    "discrete_fourier_transform": (),
    "non_overlapping_template_matchings": (9,),
    "overlapping_template_matchings": (9,),
    "universal": (),
    "approximate_entropy": (10,),
    "random_excursions": (),
    "random_excursions_variant": (),
    "linear_complexity": (500,),
    "serial": (16,),
}


def bits() -> np.ndarray:
    return np.random.default_rng(1).integers(0, 2, 1_000_000, np.uint8)


def write_templates(folder: Path) -> None:
    """The peer reads the templates that cannot overlap themselves from its working folder."""
    words = (f"{number:09b}" for number in range(512))
    lines = [" ".join(w) for w in words if all(w[cut:] != w[:-cut] for cut in range(1, 9))]
    (folder / "templates").mkdir()
    (folder / "templates" / "template9").write_text("\n".join(lines) + "\n")


def ours(folder: Path) -> Turn:
    from labctl.randomness.sp800_22 import p_values

    given = bits()
    with Stopwatch() as watch:
        found = p_values(given)
    np.save(folder / "least.npy", [values.min(initial=1) for values in found.values()])
    return Turn(watch.seconds, f"{len(found)} tests")


def sp80022suite(folder: Path) -> Turn:
    import sp80022suite

    given = bits().tobytes()
    with Stopwatch() as watch:
        found = [getattr(sp80022suite, name)(*each, given) for name, each in SETTINGS.items()]
    alike = np.isclose(found, np.load(folder / "least.npy"), atol=1e-5)
    others = ", ".join(np.array(list(SETTINGS))[~alike]) or "none"
    return Turn(watch.seconds, f"its p-value differs from labctl's least in: {others}")


ROWS = {
    "randomness": Row(
        "SP 800-22 on 1 Mbit", ours, {"sp80022suite": Peer(sp80022suite)}, write_templates
    )
}
