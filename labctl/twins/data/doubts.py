"""What the analyses find wrong with a run that a twin is fitted to."""

from collections.abc import Iterator

from instruments.core.errors import Refused
from labctl.analysis.core.fitting import NoFit
from labctl.analysis.core.registry import result_of
from labctl.analysis.core.results import Missing
from labctl.analysis.switching.cycles import SwitchingMode
from labctl.analysis.wording import label_of
from labctl.storage.reader import Run

_MOSTLY = 0.8  # of the cycles
_MODES = {  # that a model can show, if not just bipolar switching
    "resistor": {SwitchingMode.NONE},
    "cbram": {SwitchingMode.BIPOLAR, SwitchingMode.THRESHOLD},
}


def sweep_doubts(run: Run, model: str) -> Iterator[str]:
    try:
        result = result_of(run, "switching")
    except Refused as error:
        yield str(error)
        return
    mode = result.verdict("switching_mode", SwitchingMode)
    if mode not in _MODES.get(model, {SwitchingMode.BIPOLAR}):
        yield f"the switching mode is '{mode}'"
    elif mode == SwitchingMode.BIPOLAR:
        whole = min(result.number("cycles_that_set"), result.number("cycles_that_reset"))
        if whole < _MOSTLY * (cycles := result.number("cycles")):
            yield f"only {whole:.0f} of {cycles:.0f} cycles both set and reset"
        for name in ("on_resistance", "off_resistance"):
            if name in result:
                yield f"no {label_of(result[name])}: {result[name].stored.partition('. ')[0]}"
    for name in ("reset_note", "records_note"):
        if name in result:
            yield f"{name.removesuffix('_note')}: {result[name].stored}"


def pulse_doubts(run: Run) -> Iterator[str]:
    try:
        result = result_of(run, "nonlinearity")
    except NoFit as error:
        yield str(error)
    except Refused:  # ν needs equal pulses, but a twin is given the data's own
        return
    else:
        missing = (each for each in result.values() if isinstance(each, Missing))
        yield from (f"{label_of(each)}: {each.stored}" for each in missing)
