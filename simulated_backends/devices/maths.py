"""Functions that take one cell as a plain float, or many cells as an array.

NumPy spends a microsecond on each call however small the array, which is twenty times what the
arithmetic costs. An equation written with these serves a lone cell and a bulk array alike.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from instruments.core.roles import Floats

# Each of these is a float or an array, and a result is a float if all that went in were.
Values = Any
Function = Callable[[Values], Floats]


def _for_both(on_float: Callable[[float], float], on_array: Function) -> Function:
    def function(x: Values) -> Values:
        if isinstance(x, float):
            try:
                return on_float(x)
            except (OverflowError, ValueError):
                pass  # NumPy has an answer for these: infinity or NaN
        return on_array(x)

    return function


absolute: Function = abs
exp = _for_both(math.exp, np.exp)
expm1 = _for_both(math.expm1, np.expm1)
log = _for_both(math.log, np.log)
log1p = _for_both(math.log1p, np.log1p)
sqrt = _for_both(math.sqrt, np.sqrt)
sinh = _for_both(math.sinh, np.sinh)
arcsinh = _for_both(math.asinh, np.arcsinh)
tanh = _for_both(math.tanh, np.tanh)
sign = _for_both(lambda x: 1.0 if x > 0 else -1.0 if x < 0 else 0.0, np.sign)
softplus = _for_both(  # log(1 + exp(x)), for any x
    lambda x: x if x > 40 else math.log1p(math.exp(x)),
    lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x))),
)


def minimum(a: Values, b: Values) -> Values:
    if isinstance(a, float) and isinstance(b, float):
        return a if a < b else b
    return np.minimum(a, b)


def maximum(a: Values, b: Values) -> Values:
    if isinstance(a, float) and isinstance(b, float):
        return a if a > b else b
    return np.maximum(a, b)


def clip(x: Values, low: Values, high: Values) -> Values:
    return minimum(maximum(x, low), high)


def where(condition: Values, if_so: Values, if_not: Values) -> Values:
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_so, if_not)
    return if_so if condition else if_not


def any_of(conditions: Values) -> bool:
    return bool(conditions.any() if isinstance(conditions, np.ndarray) else conditions)


def all_of(conditions: Values) -> bool:
    return bool(conditions.all() if isinstance(conditions, np.ndarray) else conditions)


def total(x: Values) -> float:
    return x if isinstance(x, float) else float(np.sum(x))


def only_where(chosen: Values, function: Callable[..., Values], *given: Values) -> Values:
    """`function(*given)` for the chosen cells, and the first of `given` for all the others."""
    if not isinstance(chosen, np.ndarray):
        return function(*given) if chosen else given[0]
    result = given[0].copy()
    if chosen.any():
        result[chosen] = function(*(each[chosen] for each in given))
    return result


def until_done(step: Callable[..., tuple[Values, ...]], *given: Values) -> tuple[Values, ...]:
    """Repeat `given = step(*given)` for each cell until its first value is no longer above 0."""
    given = step(*given)
    if not isinstance(given[0], np.ndarray):
        while given[0] > 0:
            given = step(*given)
        return given
    result = np.array(np.broadcast_arrays(*given))
    active, values = np.arange(result.shape[1]), result
    while (going := values[0] > 0).any():
        active, values = active[going], np.array(step(*values[:, going]))
        result[:, active] = values
    return tuple(result)
