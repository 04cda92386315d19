"""The length of stream at which a reservoir best trades accuracy against power."""

import numpy as np
from numpy.polynomial import Polynomial

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.plot_tables import register_table
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run


def normalised(values: Floats) -> Floats:
    """From 0 at the least to 1 at the most."""
    shares: Floats = (values - values.min()) / (np.ptp(values) or 1.0)
    return shares


def criterion(bits: Floats, loss: Floats, power: Floats) -> Polynomial:
    """A line fitted to the normalised loss, plus a cubic fitted to the normalised power."""
    if len(bits) < 2:
        raise Refused("A trade-off needs several lengths of stream. Train with bits=1:6:6.")
    line = Polynomial.fit(bits, normalised(loss), 1)
    return line + Polynomial.fit(bits, normalised(power), min(3, len(bits) - 1))


def optimum_bits(bits: Floats, loss: Floats, power: Floats) -> float:
    """Where the criterion is least, to a hundredth of a bit."""
    between = np.arange(100 * bits.min(), 100 * bits.max() + 1) / 100
    return float(between[np.argmin(criterion(bits, loss, power)(between))])


@register_table("trade-off")
def trade_off_table(run: Run) -> Table:
    lengths = table_with(run, "bits", "validation_accuracy", "power")
    bits, loss, power = lengths["bits"], 1 - lengths["validation_accuracy"], lengths["power"]
    return Table(
        bits=(bits, ""),
        accuracy_loss=(normalised(loss), ""),
        power=(normalised(power), ""),
        fitted_sum=(criterion(bits, loss, power)(bits), ""),
    )
