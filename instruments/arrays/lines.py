"""The lines of an array behind a switch matrix: where each is routed, and its level."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from instruments.arrays.disturb import DisturbCheck
from instruments.arrays.neighbour_watch import NeighbourWatch
from instruments.core.checks import check_range
from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.requests import Acquisition, Bias, Spot, Stress
from instruments.core.roles import Cost, Matrix, Readings, Smu
from instruments.core.units import format_quantity
from instruments.core.wiring import (
    OTHER_COLUMNS,
    OTHER_GATES,
    OTHER_ROWS,
    UNSELECTED,
    ArrayWiring,
    Terminal,
)


class Selection(NamedTuple):
    """One cell, or several of a column whose currents add up."""

    rows: tuple[int, ...]
    column: int


class ArrayLines:
    """Relays move when a source is next used, and stay until another selection needs them."""

    def __init__(
        self,
        wiring: ArrayWiring,
        terminals: Mapping[str, Terminal],
        profile: Profile,
        disturb: DisturbCheck,
        smu: Smu,
        matrix: Matrix,
        cost: Cost,
    ) -> None:
        self.wiring = wiring
        self.terminals = terminals
        self.profile = profile
        self.selection: Selection | None = None
        # No line's source may give more than one cell can take.
        self.most_current = profile.limits[profile.drive].current
        self.disturb = disturb
        self.neighbours = NeighbourWatch(wiring, profile, cost)
        self._smu = smu
        self._matrix = matrix
        self._cost = cost
        self.pulsed = [name for name, terminal in terminals.items() if terminal.pulser]
        self._gate_current = profile.limits_of(profile.gate or profile.drive).current
        self.row_level = 0.0  # its standing bias
        self._other_gates = 0.0
        self._routes: dict[int, int] = {}
        self._resting: dict[str, float] = {}  # the compliance of each SMU that holds lines at 0 V

    def connect(self, column_compliance: float | None = None, *, pulsed: bool = False) -> None:
        """Hold every line but the selected row at 0 V, and route the selection.

        With `pulsed`, lines that have a pulse channel are left to that, so no source is swapped.
        """
        if self.selection is None:
            raise Refused(
                "This bench holds an array, and no cell is chosen. Give the procedure a cell, "
                "or use `with bench.selecting(cell):`."
            )
        reference = self.profile.reference
        wanted = {name: self.most_current for name in UNSELECTED if name in self.terminals}
        wanted[reference] = column_compliance or self._resting.get(reference, self.most_current)
        if OTHER_GATES in wanted:
            wanted[OTHER_GATES] = self._gate_current
        if pulsed:
            self._resting = {n: most for n, most in self._resting.items() if n not in self.pulsed}
            wanted = {name: most for name, most in wanted.items() if name not in self.pulsed}
        self.rest({name: most for name, most in wanted.items() if self._resting.get(name) != most})
        if (routes := self._routes_for(self.selection)) != self._routes:
            self._matrix.connect(routes)
            self._note(routes)

    def check_row(self, stress: Stress) -> None:
        """For a voltage on the row of an array of transistors, all of whose cells are on it."""
        if not self.profile.has_selector:
            self.disturb.check_whole_row(stress)
        elif OTHER_GATES in self.terminals:
            lowest = self.profile.limits_of(self.profile.gate or "").voltage[0]
            check_range("A reset", stress.low, lowest, math.inf, "V", "an unselected gate")
        elif not self.disturb.spares_the_row(stress._replace(high=0.0)):
            raise Refused(
                f"{format_quantity(stress.low, 'V')} on a row opens its transistors, though their "
                "gates are at 0 V. Wire a terminal 'other_gates', which takes them as low."
            )

    def shut_other_gates(self, row_level: float) -> None:
        """A transistor is shut only while its gate is as low as the lower of its two lines."""
        if OTHER_GATES in self.terminals and (level := min(row_level, 0.0)) != self._other_gates:
            self._smu.bias(Bias(OTHER_GATES, level, self._gate_current))
            self._other_gates, self._resting[OTHER_GATES] = level, self._gate_current

    def rest(self, compliances: Mapping[str, float]) -> None:
        if compliances:
            self._smu.bias(*(Bias(name, 0.0, most) for name, most in compliances.items()))
            self._resting |= compliances

    def borrowed(self) -> None:
        """The SMUs have been used for something else, or switched out for pulse channels."""
        self._resting = {OTHER_GATES: self._gate_current} if self._other_gates else {}

    def forget(self) -> None:
        """The outputs are being turned off, and the relays opened."""
        self.row_level = self._other_gates = 0.0
        self.borrowed()
        self._note({})

    def shares(self, *, centred: bool) -> dict[str, float]:
        """Each source's level for a pulse of one volt on the selected cell, its row's last.

        They are centred on 0 V, or else the other rows are at 0 V. Then no cell is over its share
        while they come on one at a time in this order, nor while they go off in reverse.
        """
        half = self.wiring.half_selected
        shift = 0.5 - half if centred and OTHER_ROWS in self.terminals else 0.0
        shares = {
            OTHER_ROWS: -shift,
            OTHER_COLUMNS: 1 - 2 * half - shift,
            self.profile.reference: -half - shift,
            self.profile.drive: 1 - half - shift,
        }
        return {name: share for name, share in shares.items() if share}

    def _routes_for(self, selection: Selection) -> dict[int, int]:
        wiring, profile = self.wiring, self.profile

        def input_of(name: str | None) -> int:
            found = self.terminals[name].input if name and name in self.terminals else wiring.ground
            assert found  # the bench file has been checked
            return found

        routes = dict.fromkeys(wiring.rows, input_of(OTHER_ROWS))
        routes |= dict.fromkeys(wiring.columns, input_of(OTHER_COLUMNS))
        routes |= {gate: input_of(OTHER_GATES) for gate in wiring.gates}
        routes |= {wiring.rows[row]: input_of(profile.drive) for row in selection.rows}
        routes[wiring.columns[selection.column]] = input_of(profile.reference)
        if wiring.gates and (len(selection.rows) == 1 or profile.has_selector):
            for row in selection.rows:
                gate = wiring.cell_gates[row * len(wiring.columns) + selection.column]
                routes[gate] = input_of(profile.gate)
        return routes

    def _note(self, routes: dict[int, int]) -> None:
        self._cost.relay_operations += len(routes.items() ^ self._routes.items())
        self._routes = routes


def cell_read(profile: Profile) -> Spot:
    return Spot(
        profile.drive,
        profile.need("read.voltage"),
        profile.need("read.compliance"),
        acquisition=Acquisition(integration=profile.read.time),
    )


def confirm_held(reading: Readings, limit: float) -> None:
    """A line that sags would leave the half-selected cells with more than their share."""
    if reading.status[0]:
        raise Refused(
            f"The unselected cells draw more than the device's limit of "
            f"{format_quantity(limit, 'A')}, so their lines cannot be held. Reset them first."
        )
