"""The cards that *OPT? lists, and whether a bench file's wiring fits them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.wiring import Terminal


class SmuCard(NamedTuple):
    high_power: bool
    preamplifier: bool

    @property
    def least_compliance(self) -> float:
        """KXCI raises a smaller one without saying so."""
        return 100e-12 if self.preamplifier else 100e-9

    @property
    def lowest_autorange(self) -> float:
        """The instrument's default. The ranges below it take seconds to settle."""
        return 1e-9 if self.preamplifier else 100e-9

    def most_current(self, voltage: float) -> float:
        return (1.05 if self.high_power else 0.105) / (10 if abs(voltage) > 21 else 1)

    def range_for(self, current: float) -> float | None:
        decades = range(-12 if self.preamplifier else -7, 1 if self.high_power else 0)
        return next((10.0**n for n in decades if 0 < current <= 1.0501 * 10.0**n), None)


@dataclass
class Cards:
    names: dict[str, str] = field(default_factory=dict)
    smus: dict[int, SmuCard] = field(default_factory=dict)
    pulse_channels: list[int] = field(default_factory=list)
    rpms: set[int] = field(default_factory=set)  # the pulse channels that have one
    cvu: bool = False


def parse_options(reply: str) -> Cards:
    cards = Cards()
    for item in re.findall(r"[^,\s]+", reply):
        if smu := re.fullmatch(r"(HP)?SMU(PA)?(\d)", item):
            card = cards.smus[int(smu[3])] = SmuCard(bool(smu[1]), bool(smu[2]))
            power = "high" if card.high_power else "medium"
            extra = " with preamplifier" if card.preamplifier else ""
            cards.names[f"SMU{smu[3]}"] = f"{power}-power SMU{extra}"
        elif pmu := re.fullmatch(r"PMU(\d)(?:RPM([\d-]+))?", item):
            before = 2 * (int(pmu[1]) - 1)
            rpms = [side for side in (1, 2) if str(side) in (pmu[2] or "")]
            cards.pulse_channels += [before + 1, before + 2]
            cards.rpms |= {before + side for side in rpms}
            extra = f" with RPM {' and '.join(map(str, rpms))}" if rpms else ""
            cards.names[f"PMU{pmu[1]}"] = f"4225-PMU{extra}"
        elif item.startswith("CVU"):
            cards.cvu = True
            cards.names[item] = "capacitance unit"
        else:
            cards.names[item] = "not used by labctl"
    return cards


def rpm_name(channel: int) -> str:
    return f"PMU{(channel + 1) // 2}-{2 - channel % 2}"


def check_wiring(cards: Cards, terminals: Mapping[str, Terminal]) -> None:
    fitted = ", ".join(f"{name} ({kind})" for name, kind in cards.names.items())
    for name, terminal in terminals.items():
        if terminal.selector is not None:
            raise Refused(
                f"Terminal '{name}' has a selector, which belongs to the B1500A. Remove it: "
                "on a 4200 the RPM of the pulse channel does the switching."
            )
        if terminal.smu and terminal.smu not in cards.smus:
            raise Refused(
                f"Terminal '{name}' names SMU {terminal.smu}, but the 4200 has {fitted}. "
                "Give the SMU's number in KCon."
            )
        if terminal.pulser and terminal.pulser not in cards.pulse_channels:
            raise Refused(
                f"Terminal '{name}' names pulse channel {terminal.pulser}, but the 4200 has "
                f"{fitted}. PMU1 has channels 1 and 2, and PMU2 has 3 and 4."
            )
        if terminal.cmu and not cards.cvu:
            raise Refused(
                f"Terminal '{name}' names a capacitance unit, but the 4200 has {fitted}. "
                "Remove cmu from the terminal."
            )
        sources = sum(map(bool, (terminal.smu, terminal.pulser, terminal.cmu)))
        if sources > 1 and terminal.pulser not in cards.rpms:
            raise Refused(
                f"Terminal '{name}' has several sources, so it needs a pulse channel with an RPM "
                f"to switch between them. The 4200 has {fitted}. Name such a channel as pulser, "
                "or keep one source."
            )
