"""Shares a large job among the cores. The result does not depend on how many there are."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_BLOCKS = 16  # that a job is cut into, as far as the limits on their size allow

T = TypeVar("T")


def in_blocks(
    work: Callable[[slice, np.random.Generator], T],
    count: int,
    sizes: tuple[int, int],
    rng: np.random.Generator,
) -> list[T]:
    """Call `work` on blocks of `count` items, of `sizes` at least and at most."""
    size = min(max(math.ceil(count / _BLOCKS), sizes[0]), sizes[1])
    if count <= size:
        return [work(slice(0, count), rng)]
    blocks = [slice(first, first + size) for first in range(0, count, size)]
    # Not `rng.spawn`, whose count is missing from the state that a checkpoint keeps.
    seeds = rng.integers(2**63, size=len(blocks)).tolist()
    pool, libraries = _workers(os.getpid())
    with libraries.limit(limits=1, user_api="blas"):
        return list(pool.map(work, blocks, map(np.random.default_rng, seeds)))


@cache
def _workers(process: int) -> tuple[ThreadPoolExecutor, ThreadpoolController]:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(os.cpu_count()), ThreadpoolController()
