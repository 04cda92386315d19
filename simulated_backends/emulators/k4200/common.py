"""Commands that are valid on any page."""

import re

from simulated_backends.emulators.k4200.cabling import ROUTES
from simulated_backends.emulators.k4200.errors import MESSAGES, UNKNOWN_COMMAND, require
from simulated_backends.emulators.k4200.mainframe import K4200State
from simulated_backends.emulators.k4200.smu import CURRENT, OVER_RANGE, SPEEDS, VOLTAGE, Speed
from simulated_backends.emulators.k4200.syntax import command, covering, look_up, one_of, within
from simulated_backends.emulators.k4200.variants import AS_4145


@command("ID")
def model_and_version(frame: K4200State) -> str:
    if frame.emulating_4145:
        return "ID HP4145B 1.1,1.0"
    return f"KI4200{'' if frame.scs else 'A'} V{frame.version}"


@command("*IDN?")
def identity(frame: K4200State) -> str:
    require(not frame.scs, UNKNOWN_COMMAND)
    return f"KEITHLEY INSTRUMENTS,KI4200A,0000000,V{frame.version}"


@command("*OPT?")
def modules(frame: K4200State) -> str:
    require(not (frame.emulating_4145 and AS_4145 in frame.variants), UNKNOWN_COMMAND)
    items = [
        role.replace("SMU", "SMUPA") if smu.preamplifier else role
        for role, smu in frame.roles.items()
    ]
    for card in range(1, len(frame.digitisers) // 2 + 1):
        rpms = "-".join(str(n) for n in (1, 2) if 2 * card - 2 + n in frame.cabling.routes)
        items.append(f"PMU{card}RPM{rpms}" if rpms else f"PMU{card}")
    return ",".join(items + ["CVU1"] * frame.cvu_fitted)


@command("*RST")
def reset(frame: K4200State) -> None:
    frame.reset()


@command("BC")
def clear_buffer(frame: K4200State) -> None:
    frame.clear_buffer()


@command("SP")
def status_byte(frame: K4200State) -> str:
    return str(frame.poll())


@command("DR")
def request_on_data(frame: K4200State, on: int) -> None:
    frame.request_on_data = bool(one_of(on, (0, 1)))


@command("EM")
def select_command_set(frame: K4200State, native: int, stored: int) -> None:
    one_of(stored, (0, 1))
    frame.emulating_4145 = not one_of(native, (0, 1))


@command("US", "US")
@command("DE", "DE")
@command("SS", "SS")
@command("SM", "SM")
@command("MD", "MD")
def select_page(frame: K4200State, page: str) -> None:
    frame.page = page


def custom_speed(*factors: float) -> Speed:
    require(len(factors) == 3)
    delay, filtering, line_cycles = factors
    averaged = max(within(filtering, 0, 100), 1)
    return Speed(within(delay, 0, 100), within(line_cycles, 0.01, 10) * averaged)


@command("IT")
def set_speed(frame: K4200State, speed: int, *factors: float) -> None:
    if speed == 4 and not frame.emulating_4145:
        frame.speed = custom_speed(*factors)
    else:
        require(not factors)
        frame.speed = look_up(SPEEDS, speed)


@command("RS")
def set_digits(frame: K4200State, digits: int) -> None:
    frame.digits = one_of(digits, range(3, 8))


@command("RG")
def set_lowest_range(frame: K4200State, channel: int, amps: float) -> None:
    smu = frame.smu(channel)
    ranges = smu.ranges[CURRENT]
    smu.lowest_range = covering(ranges, within(amps, ranges[0], 1), OVER_RANGE)
    smu.fixed_range = None


@command("RI")
def fix_range(frame: K4200State, channel: int, amps: float, compliance: float) -> None:
    """The range holds until `RG` or a reset."""
    smu = frame.smu(channel)
    ranges = smu.ranges[CURRENT]
    full_scale = covering(ranges, within(amps, ranges[0], 1), OVER_RANGE)
    covering([full_scale], compliance, OVER_RANGE)
    smu.fixed_range = full_scale
    if smu.output and smu.output.quantity == VOLTAGE:
        smu.force(smu.settable(smu.output._replace(compliance=compliance)))


@command("EC")
def exit_on_compliance(frame: K4200State, on: int) -> None:
    frame.system.exit_on_compliance = bool(one_of(on, (0, 1)))


@command("MP")
def map_role(frame: K4200State, channel: int, role: str) -> None:
    smu = frame.smus[one_of(channel - 1, range(len(frame.smus)))]
    require(re.fullmatch(r"(SMU|VS|VM)[1-9]", role) and frame.roles.get(role, smu) is smu)
    frame.roles = {role if each is smu else old: each for old, each in frame.roles.items()}


@command(":ERROR:LAST:GET")
def last_error(frame: K4200State) -> str:
    code = frame.last_error
    return f"{MESSAGES.get(code, 'KXCI error.')} ({code})" if code else ""


@command(":ERROR:LAST:CLEAR")
def clear_error(frame: K4200State) -> None:
    frame.last_error = 0


@command(":PMU:RPM:CONFIGURE")
@command("RP", page="SS")
def route(frame: K4200State, name: str, path: int) -> None:
    rpms = {f"PMU{(n + 1) // 2}-{2 - n % 2}": n for n in frame.cabling.routes}
    frame.cabling.route(look_up(rpms, name), one_of(path, ROUTES))
