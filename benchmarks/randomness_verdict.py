"""How often `labctl randomness` rejects good bits: python benchmarks/randomness_verdict.py

Files of several sequences are drawn from one pool of tested sequences. It takes three minutes.
"""

import numpy as np

from labctl.randomness import sp800_22
from labctl.randomness.assessment import judge, rejects

POOL, FILES = 1500, 1500


def report(pool: list[dict[str, np.ndarray]], bits: int, sequences: int) -> None:
    rng, by_any_test, overall = np.random.default_rng(1), 0, 0
    for file in range(FILES):
        chosen = rng.choice(POOL, sequences, replace=False) if sequences > 1 else [file]
        rows = ([pool[n][name] for n in chosen if pool[n][name].size] for name in sp800_22.TESTS)
        tables = [np.array(each) for each in rows if each]
        by_any_test += not all(judge(table)["passed"] for table in tables)
        overall += any(map(rejects, tables))
    print(
        f"{sequences} × {bits:,} bits: some test fails {by_any_test / FILES:.1%}, "
        f"the verdict {overall / FILES:.1%}",
        flush=True,
    )


if __name__ == "__main__":
    source = np.random.default_rng(2024)
    for length, counts in ((1000, [1]), (20_000, [1]), (10**6, [1, 2, 5, 10, 55, 100])):
        tested = [sp800_22.p_values(source.integers(0, 2, length, np.uint8)) for _ in range(POOL)]
        for count in counts:
            report(tested, length, count)
