"""Which bench is connected, what is on it, and the switch that turns it all off."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtWidgets import QComboBox, QWidget

from labctl.benches.bench_file import simulated_instruments
from labctl.benches.presets import preset_names
from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.widgets import Line, button, choose_files, label, restyle, row, tip

_MOST_RECENT = 6


class BenchBar(QWidget):
    def __init__(self, station: Station, memory: Memory, outputs_off: Callable[[], None]) -> None:
        super().__init__()
        self._station, self._memory = station, memory
        self.badge, self.instruments = label("", "badge"), Line()
        self.names = QComboBox()
        self.names.setEditable(True)
        self.names.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.names.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.names.setMinimumContentsLength(24)
        self.names.setMaxVisibleItems(24)
        self.names.addItems(memory.get("bench files", []))
        self.names.addItems(
            f"sim:{instrument}:{device}"
            for instrument in simulated_instruments()
            for device in preset_names()
        )
        self.names.setToolTip(tip("A bench file, or sim:INSTRUMENT:DEVICE"))
        self.names.textActivated.connect(self._picked)
        self.names.currentTextChanged.connect(self._describe)
        self.connect_button = button("Connect", self._connect)
        self.off = button("OUTPUTS OFF  (Esc)", outputs_off, "Abort, pause and make safe", "off")
        parts = self.names, button("Bench file…", self.choose_file), self.connect_button
        self.setLayout(row(self.badge, *parts, self.instruments, self.off, grow=self.instruments))
        station.changed.connect(self._changed)
        self._changed()

    def choose_file(self) -> None:
        choose_files(self, "Choose a bench file", self._file_chosen, "Bench files (*.toml)")

    def _file_chosen(self, paths: list[Path]) -> None:
        self.names.setCurrentText(str(paths[0]))
        self._connect()

    def _picked(self, name: str) -> None:
        """A slip in the list must neither open nor drop real instruments: that takes Connect."""
        now = self._station.connection
        if name.startswith("sim:") and now and now.simulated and now.name != name:
            self._connect()

    def _connect(self) -> None:
        self._station.connect_to(self.names.currentText().strip())

    def _changed(self) -> None:
        station, connection = self._station, self._station.connection
        state = "CONNECTING" if station.connecting else "NOT CONNECTED"
        if connection:
            state = "SIMULATED" if connection.simulated else "LIVE"
            self._remember(connection.name)
        if name := station.connecting or (connection and connection.name):
            self.names.setCurrentText(name)
        self.badge.setText(state)
        restyle(self.badge, "state", state)
        self.connect_button.setEnabled(not station.connecting)
        self._describe()

    def _describe(self) -> None:
        connection, fault = self._station.connection, self._station.fault
        if connection is None:
            self.instruments.say("")
            return
        states = []
        for name, address in connection.spec.file.addresses().items():
            blamed = address in fault or f"{name}:" in fault
            states.append(f"{name} {'✗ fault' if blamed else '?' if fault else '✓'}")
        if connection.spec.file.bulk_array and connection.array_shape:
            states.append(" × ".join(str(n) for n in connection.array_shape if n > 1) + " array ✓")
        if self.names.currentText() != connection.name:
            states.insert(0, f"Still on {connection.name}:")
        self.instruments.say("  " + "    ".join(states))
        identities = [f"{name}: {text}" for name, text in connection.instruments.items()]
        self.instruments.setToolTip(tip("\n".join(filter(None, [fault, *identities]))))
        restyle(self.instruments, "objectName", "problem" if fault else "")

    def _remember(self, name: str) -> None:
        if name.startswith("sim:"):
            self._memory.set("simulated bench", name)
            return
        path = str(Path(name).expanduser().resolve())
        others = [each for each in self._memory.get("bench files", []) if each != path]
        self._memory.set("bench files", [path, *others][:_MOST_RECENT])
