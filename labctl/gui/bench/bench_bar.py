"""Which bench is connected, what is on it, and the switch that turns it all off."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QWidget

from labctl.benches.bench_file import BenchSpec
from labctl.benches.titles import device_titles, instrument_titles
from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.widgets import Line, button, choose_files, label, restyle, row, tip

_MOST_RECENT = 6
_ANOTHER_FILE = "\0"  # stands for no name


class BenchBar(QWidget):
    """The two lists spell a bench's name: a file's path, or `sim:INSTRUMENT:` and a device."""

    set_up_asked = pyqtSignal()

    def __init__(self, station: Station, memory: Memory, outputs_off: Callable[[], None]) -> None:
        super().__init__()
        self._station, self._memory = station, memory
        self._chosen = ""
        self._saved: BenchSpec | None = None  # since the bench was connected
        self.badge, self.instruments = label("", "badge"), Line()
        self.names = self._list(25, "The instruments: your own bench, or simulated ones")
        self.devices = self._list(22, "The device under the simulated probes")
        for name, title in device_titles().items():
            self.devices.addItem(title, name)
        self.devices.addItem("From a preset file…", _ANOTHER_FILE)
        self.connect_button = button("Connect", self._connect)
        self.set_up = button(
            "Set up my instruments…", self.set_up_asked.emit, "From an address to a checked bench"
        )
        self.off = button("OUTPUTS OFF  (Esc)", outputs_off, "Abort, pause and make safe", "off")
        parts = self.names, self.devices, self.connect_button, self.instruments, self.set_up
        self.setLayout(row(self.badge, *parts, self.off, grow=self.instruments))
        station.changed.connect(self._changed)
        self._changed()

    def choose(self, name: str) -> None:
        """Show this bench as the one that Connect opens."""
        self._chosen = name
        files, instrument, device = self._memory.get("bench files", []), name, ""
        if name.startswith("sim:") and name.count(":") > 1:
            _, key, device = name.split(":", 2)
            instrument = f"sim:{key}:"
        elif name:
            instrument = _whole_path(name)
        self.names.clear()
        for path in files:
            self._add_file(self.names, path, files)
        self.names.addItem("Open a bench file…", _ANOTHER_FILE)
        self.names.insertSeparator(self.names.count())
        for key, title in instrument_titles().items():
            self.names.addItem(f"Simulated {title}", f"sim:{key}:")
        for choices, value in ((self.names, instrument), (self.devices, device)):
            if value and choices.findData(value) < 0:
                self._add_file(choices, value, files)
            if value:
                choices.setCurrentIndex(choices.findData(value))
        self.devices.setVisible(bool(device))
        self.set_up.setVisible(not files)
        self.names.setToolTip(tip(name))
        self._describe()

    def choose_file(self) -> None:
        def chosen(paths: list[Path]) -> None:
            self.choose(str(paths[0]))
            self._connect()

        choose_files(self, "Connect to a bench file", chosen, "Bench files (*.toml)")

    def offer_saved(self, spec: BenchSpec) -> None:
        self._saved = spec
        self._remember(spec.layout.name)
        self.choose(self._chosen)

    def _list(self, letters: int, purpose: str) -> QComboBox:
        made = QComboBox()
        made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        made.setMinimumContentsLength(letters)
        made.setMaxVisibleItems(30)
        made.setToolTip(tip(purpose))
        made.setAccessibleName(purpose)
        made.activated.connect(self._picked)
        return made

    def _add_file(self, choices: QComboBox, path: str, others: list[str]) -> None:
        name = Path(path).name
        if any(each != path and Path(each).name == name for each in others):
            name = f"{name} in {Path(path).parent.name}"
        choices.addItem(name, path)
        choices.setItemData(choices.count() - 1, tip(path), Qt.ItemDataRole.ToolTipRole)

    def _picked(self) -> None:
        name, device = self.names.currentData(), self.devices.currentData()
        if _ANOTHER_FILE in (name, device):
            self.choose(self._chosen)
        if name == _ANOTHER_FILE:
            self.choose_file()
        elif device == _ANOTHER_FILE:
            title = "Choose a simulated device"
            choose_files(self, title, lambda paths: self._pick(f"{name}{paths[0]}"), "*.toml")
        else:
            self._pick(name + device if name.startswith("sim:") else name)

    def _pick(self, name: str) -> None:
        """A slip in the list must neither open nor drop real instruments: that takes Connect."""
        self.choose(name)
        now = self._station.connection
        if name.startswith("sim:") and now and now.simulated and now.name != name:
            self._connect()

    def _connect(self) -> None:
        self._station.connect_to(self._chosen)

    def _changed(self) -> None:
        station, connection = self._station, self._station.connection
        state, name = "NOT CONNECTED", self._chosen
        if connection:
            state, name = "SIMULATED" if connection.simulated else "LIVE", connection.name
            self._remember(name)
        elif station.examined:
            layout = station.examined.layout
            state, name = "SIMULATED" if layout.simulated else "LIVE", layout.name
        elif station.connecting:
            state, name, self._saved = "CONNECTING", station.connecting, None
        self.badge.setText(state)
        restyle(self.badge, "state", state)
        self.connect_button.setEnabled(not (station.connecting or station.examined))
        self.choose(name)

    def _describe(self) -> None:
        connection, fault = self._station.connection, self._station.fault
        if connection is None:
            self.instruments.say("  Checking the bench…" if self._station.examined else "")
            self.instruments.setToolTip("")
            return
        states, file = [], connection.spec.file
        for name, address in file.addresses().items():
            blamed = address in fault or f"{name}:" in fault
            states.append(f"{name} {'✗ fault' if blamed else '?' if fault else '✓'}")
        if file.bulk_array and connection.array_shape:
            states.append(" × ".join(str(n) for n in connection.array_shape if n > 1) + " array ✓")
        warning = self._out_of_date(connection.spec)
        self.instruments.say("  " + "    ".join(filter(None, [warning, *states])))
        identities = [f"{name}: {text}" for name, text in connection.instruments.items()]
        lines = [fault, file.description, *identities]
        self.instruments.setToolTip(tip("\n".join(filter(None, lines))))
        restyle(self.instruments, "objectName", "problem" if fault or warning else "")

    def _out_of_date(self, connected: BenchSpec) -> str:
        name, saved = connected.layout.name, self._saved and self._saved.layout
        if _whole_path(self._chosen) != _whole_path(name):
            shown = "the simulator" if name.startswith("sim:") else Path(name).name
            return f"Still on {shown}: press Connect."
        if saved and saved.name == _whole_path(name) and saved.text != connected.layout.text:
            return "The file has changed: press Connect."
        return ""

    def _remember(self, name: str) -> None:
        if name.startswith("sim:"):
            self._memory.set("simulated bench", name)
            return
        path = _whole_path(name)
        others = [each for each in self._memory.get("bench files", []) if each != path]
        self._memory.set("bench files", [path, *others][:_MOST_RECENT])


def _whole_path(name: str) -> str:
    return name if name.startswith("sim:") else str(Path(name).expanduser().resolve())
