"""User mode: each command sources or reads at once."""

from simulated_backends.emulators.k4200.errors import TEST_RUNNING, require
from simulated_backends.emulators.k4200.mainframe import DATA_READY, SMU_TEST, K4200State
from simulated_backends.emulators.k4200.smu import CURRENT, VOLTAGE, SmuOutput
from simulated_backends.emulators.k4200.syntax import command, engineering, look_up

_SOURCE_RANGES = {
    VOLTAGE: {0: 0.0, 1: 20.0, 2: 200.0, 3: 200.0, 4: 0.2, 5: 2.0},
    CURRENT: {0: 0.0, 11: 1e-12, 12: 1e-11, 13: 1e-10}
    | {code: float(f"1e{code - 10}") for code in range(1, 10)},
}
_SMUS = [f"SMU{n}" for n in range(1, 10)]
_METERS = [f"VM{n}" for n in range(1, 9)]
# Voltage channels keep the 4145's order, with its two voltmeters after the fourth SMU.
_READ_BY = {
    CURRENT: dict(enumerate(_SMUS, 1)),
    VOLTAGE: dict(enumerate(_SMUS[:4] + _METERS[:2] + _SMUS[4:8] + _METERS[2:], 1)),
}
_FULL_CURRENT = 0.105


@command("DV", VOLTAGE, page="US")
@command("DI", CURRENT, page="US")
def source(frame: K4200State, quantity: str, channel: int, *settings: float) -> None:
    require(frame.running != SMU_TEST, TEST_RUNNING)
    smu = frame.smu(channel)
    if settings:
        require(len(settings) == 3 and settings[0].is_integer())
        code, level, compliance = settings
        require(smu.preamplifier or quantity == CURRENT or code not in (4, 5))
        full_scale = look_up(_SOURCE_RANGES[quantity], int(code))
        smu.force(frame.allowed(smu, SmuOutput(quantity, level, compliance, full_scale)))
    else:
        smu.turn_off()
    frame.flags &= ~DATA_READY


@command("DS", page="US")
def source_voltage_only(frame: K4200State, number: int, volts: float) -> None:
    smu = look_up(frame.roles, f"VS{number}")
    smu.force(frame.allowed(smu, SmuOutput(VOLTAGE, volts, _FULL_CURRENT)))


@command("TV", VOLTAGE, page="US")
@command("TI", CURRENT, page="US")
def read(frame: K4200State, quantity: str, channel: int) -> str:
    role = look_up(_READ_BY[quantity], channel)
    smu = look_up(frame.roles, role)
    if role in _METERS:
        smu.force(SmuOutput(CURRENT, 0.0, 20.0))
    [(status, value)], _ = frame.wait_for(frame.measure([(smu, quantity)]))
    frame.announce_data()
    return f"{status}{chr(ord('A') + channel - 1)}{quantity}{engineering(value, frame.digits)}"
