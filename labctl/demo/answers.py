"""What each step of the demo found, in words. Every number is read from that step's result."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from instruments.core.units import value_text
from labctl.storage.reader import Run


class Answer(NamedTuple):
    headline: str
    detail: str


def switching(run: Run) -> Answer:
    found = run.summary
    on, off = (_text(found[f"{state}_resistance_ohm"], "ohm") for state in ("on", "off"))
    return Answer(
        f"On/off ratio of {found['on_off_ratio']:.0f}",
        f"It sets at {_text(found['set_voltage_V'], 'V')} to {on}, and resets at "
        f"{_text(found['reset_peak_voltage_V'], 'V')} to {off}. These are the medians of "
        f"{found['cycles']} cycles.",
    )


def states(run: Run) -> Answer:
    found, ways = run.summary, ("potentiation", "depression")
    low, high = (_text(found[f"{way}_end_S"], "S") for way in reversed(ways))
    up, down = (found[f"{way}_nonlinearity"] for way in ways)
    return Answer(
        f"{min(found[f'{way}_states'] for way in ways)} distinct states",
        f"Pulses move it between {low} and {high}. The nonlinearity ν is {up:.1f} on the way up "
        f"and {down:.1f} on the way down, where 0 would be a straight line.",
    )


def retention(on: Run, off: Run) -> Answer:
    found = on.summary
    changes = [
        abs(each["last_conductance_S"] / each["first_conductance_S"] - 1)
        for each in (found, off.summary)
    ]
    return Answer(
        f"{_percent(max(changes))} change in {_text(found['last_read_s'], 's')}",
        f"Kept at {found['temperature_degC']:.0f} °C, the set state changed by "
        f"{_percent(changes[0])} from its first read to its last, and the reset state by "
        f"{_percent(changes[1])}. Those changes include the noise of the reads.",
    )


def twin(found: Mapping[str, Any]) -> Answer:
    pulses = found["fits"][0]
    return Answer(
        f"Within {_percent(pulses['misfit_share'])} of the range",
        "That is the distance between the fitted model, called a twin, and the mean pulse "
        f"response. The reads themselves scatter by {_percent(pulses['scatter_share'])}.",
    )


def programming(run: Run) -> Answer:
    found = run.summary
    return Answer(
        f"{_percent(found['final_yield'])} of working cells on target",
        f"Write-verify took {found['cells']:,} twins to random conductances, in "
        f"{found['mean_verify_rounds']:.1f} rounds on average. It found {found['dead_cells']} "
        "dead cells.",
    )


def learning(run: Run, control: Run) -> Answer:
    return Answer(
        f"{_percent(run.summary['test_accuracy'])} on MNIST digits",
        "Each weight is a pair of twins, and changes only through pulses. The same network in "
        f"software reaches {_percent(control.summary['test_accuracy'])}.",
    )


def _text(value: float, unit: str) -> str:
    return value_text(value, unit, 3).replace("-", "−")


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"
