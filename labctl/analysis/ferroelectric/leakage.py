"""Takes a film's leakage off a loop, with a second loop at a lower frequency."""

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.results import Method, Missing, ResultEntry, Value
from labctl.analysis.ferroelectric.hysteresis import periods
from labctl.analysis.tables.columns import measured_tables
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run

_MOST_FLAGGED = 0.1
_MOST_OPEN = 0.1  # the charge left over after a period, as a share of the loop's height
_MOST_BACKWARDS = 0.005  # of that height: noise, as no leakage flows against the voltage
_LEAST_LEFT = 0.02  # of the leaked charge: a smaller loop may be only the meter's error
_METHOD = "from two frequencies, on the way back from each tip, where nothing switches"


def without_leakage(run: Run, loops: Table) -> tuple[Table, list[ResultEntry]]:
    """The loops less their leakage, and what to say of it. Without a slow loop, nothing changes.

    Charging is in proportion to the frequency and leakage is not, so two frequencies part them.
    A slower ramp also switches at a lower voltage, so the switching peaks are not compared.
    `leaked_charge` is that of one polarity of a period.
    """
    slow = next((each for each in measured_tables(run) if "slowdown" in each and each.rows), None)
    if slow is None or not (whole := periods(np.nan_to_num(loops["voltage"]))):
        return loops, []
    last = loops.where(whole[-1])
    if max((each["status"] != 0).mean() for each in (last, slow)) > _MOST_FLAGGED:
        return loops, [Missing("leakage_compensation", "too many readings are flagged")]
    (volts, fast), (slow_volts, slow_current) = _returning(last), _returning(slow)
    slowdown = float(slow["slowdown"][0])
    leakage = (slowdown * np.interp(volts, slow_volts, slow_current) - fast) / (slowdown - 1)
    leaking = np.interp(loops["voltage"], volts, leakage)
    current, interval = loops["current"] - leaking, float(np.median(np.diff(last["time"])))
    charge = np.nancumsum(current[whole[-1]]) * interval
    leaked = float(np.nansum(leaking[whole[-1]] * np.sign(last["voltage"]))) * interval / 2
    if leaked < -_MOST_BACKWARDS * np.ptp(charge):
        reason = "none, as the film still switches after the tips. Use a higher or slower loop"
        return loops, [Missing("leakage_compensation", reason)]
    if np.ptp(charge) < _LEAST_LEFT * leaked:
        return loops, [Missing("leakage_compensation", "none, as nearly all the current leaks")]
    if abs(charge[-1]) > _MOST_OPEN * np.ptp(charge):
        reason = "the leakage is not the same on the way out and back, so it was left in"
        return loops, [Missing("leakage_compensation", reason)]
    entries = [Method("leakage_method", _METHOD), Value("leaked_charge", leaked, "C")]
    return loops.having(current=(current, "A")), entries


def _returning(period: Table) -> tuple[Floats, Floats]:
    """Voltage and current from each tip back to 0 V, in rising order of voltage."""
    good = period.unflagged()
    voltage, rows = good["voltage"], np.arange(good.rows)
    back = np.where(voltage > 0, rows > voltage.argmax(), rows > voltage.argmin())
    # The period's last rows may be just over 0 V, and belong to the next ramp.
    back &= (voltage < 0) | (rows < voltage.argmin())
    order = np.argsort(voltage[back])
    return voltage[back][order], good["current"][back][order]
