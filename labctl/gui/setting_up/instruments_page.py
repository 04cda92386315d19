"""Finds instruments by their addresses, and holds each one's options."""

from functools import partial

from PyQt6.QtWidgets import QComboBox, QFrame, QLayout, QMenu, QPushButton, QWidget

from instruments.core.errors import Aborted, LabctlError, Refused
from labctl.benches.instrument_tables import all_drivers
from labctl.benches.operators import BY_HAND
from labctl.benches.setting_up.draft import ListedInstrument
from labctl.benches.setting_up.entries import VISA_LIBRARY, option_entries
from labctl.benches.setting_up.identifying import FoundInstrument
from labctl.gui.setting_up.editor import Editor
from labctl.gui.setting_up.page import Page, heading, hint
from labctl.gui.widgets import add_action, boxed, button, column, label, restyle, row, tip
from labctl.services.setting_up import identify, list_addresses

_ADDRESS_WIDTH = 330


class InstrumentsPage(Page):
    title = "Instruments"
    purpose = "Give each instrument's address. It is asked what it is, and no setting is changed."

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.address = QComboBox()
        self.address.setEditable(True)
        self.address.setCompleter(None)  # it would finish one address as another
        self.address.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.address.setFixedWidth(_ADDRESS_WIDTH)
        self.add = button("Identify and add", self._identify, style="primary")
        if typed := self.address.lineEdit():
            typed.setPlaceholderText("Such as GPIB0::17::INSTR")
            typed.returnPressed.connect(self.add.click)
        self.search = button("Search", self._search, "List the addresses that VISA can find")
        self.unasked = QPushButton("Add without asking")
        self.unasked.setToolTip(tip("For one that is switched off, or that you work by hand"))
        self.unasked.setMenu(menu := QMenu(self))
        menu.aboutToShow.connect(partial(self._list_models, menu))
        self.news = label(wrap=True)
        tools = row(label("Address"), self.address, self.add, self.search, self.unasked, None)
        self._finder = boxed(column(tools, self.news))
        self.news.hide()

    def showEvent(self, event: object) -> None:  # noqa: N802
        super().showEvent(event)
        if not self.editor.draft.instruments():
            self.address.setFocus()

    def build(self) -> QLayout:
        self.removers: dict[str, QPushButton] = {}
        self._finder.setParent(self)  # out of the page that is about to be deleted
        cards = list(map(self._card, self.editor.draft.instruments()))
        examples = hint(
            "A B1500A is usually at GPIB0::17::INSTR, and a 4200A on the network at "
            "TCPIP::192.168.0.2::1225::SOCKET. Search finds no address that ends in SOCKET. "
            "The addresses that labctl serve prints work too, and make a simulated bench."
        )
        library = self.captioned([VISA_LIBRARY], 1, _ADDRESS_WIDTH)
        parts = cards or [examples]
        made = column(self._finder, *parts, heading("If no address answers"), library, None)
        self._finder.show()
        return made

    def _card(self, instrument: ListedInstrument) -> QWidget:
        draft, entries = self.editor.draft, option_entries(instrument)
        remove = partial(self.editor.change, lambda d: d.remove_instrument(instrument), True)
        self.removers[instrument.name] = button("Remove", remove)
        top: list[QWidget | None] = [label(instrument.title, "title")]
        top += [label(f"called '{instrument.name}'", "faint"), None]
        for entry in [each for each in entries if each.caption == "Address"]:
            top += [label(entry.caption), self.field(entry, width=_ADDRESS_WIDTH)]
            entries.remove(entry)
        lines: list[QWidget | QLayout] = [row(*top, self.removers[instrument.name])]
        if (survey := draft.surveys.get(instrument.name)) and survey.modules:
            lines.append(hint(",   ".join(f"{at}: {what}" for at, what in survey.modules.items())))
        card = QFrame()
        card.setFrameShape(QFrame.Shape.StyledPanel)
        card.setLayout(column(*lines, self.captioned(entries, 3), margin=8))
        return card

    def _list_models(self, menu: QMenu) -> None:
        menu.clear()
        for model, kind in all_drivers().items():
            title = kind.title or model
            add_action(menu, title[0].upper() + title[1:], partial(self._add_unasked, model))

    def _add_unasked(self, model: str) -> None:
        by_hand = all_drivers()[model].model_fields["address"].default == BY_HAND
        if address := BY_HAND if by_hand else self._typed_address():
            self._add(FoundInstrument(model, address))

    def _typed_address(self) -> str:
        """Without the quotes and comma that come along when one is copied from a list."""
        if not (address := self.address.currentText().strip().strip("\"',")):
            self._say("Type the instrument's address first.", is_problem=True)
        return address

    def _identify(self) -> None:
        if not (address := self._typed_address()):
            return
        connection = self.editor.station.connection
        used = (
            connection.spec.file.addresses() if connection and not connection.spec.emulated else {}
        )
        if address.upper() in map(str.upper, used.values()):
            self._say(
                f"{address} is on the bench that is connected. Edit that bench from Start, or "
                "connect a simulated one first.",
                is_problem=True,
            )
            return
        self._say(f"Asking {address}…", is_busy=True)
        ask = partial(identify, address, self._library())
        self.editor.station.enquire(ask, self._add, self._fail)

    def _search(self) -> None:
        self._say("Searching…", is_busy=True)
        ask = partial(list_addresses, self._library())
        self.editor.station.enquire(ask, self._offer, self._fail)

    def _library(self) -> str:
        return VISA_LIBRARY.text_in(self.editor.draft)

    def _offer(self, addresses: tuple[str, ...]) -> None:
        self.address.clear()
        self.address.addItems(addresses)
        if addresses:
            self._say(f"VISA found {len(addresses)}. Choose one in the list, and add it.")
        else:
            self._say("VISA found nothing. Type the address, which the instrument's menus show.")

    def _add(self, found: FoundInstrument) -> None:
        before = self.editor.draft.text
        self.editor.change(lambda draft: draft.add_instrument(found), rearranges=True)
        if self.editor.draft.text == before:
            self._say("")
            return
        emulated = " It is SIMULATED." if self.editor.draft.get("simulated") else ""
        what = found.identity or found.kind.title or found.model
        self._say(f"Added {what}.{emulated} Add another, or go on to the wiring.")
        self.address.setCurrentText("")
        self.address.setFocus()

    def _fail(self, error: LabctlError) -> None:
        text = str(error)
        if not isinstance(error, Aborted | Refused):
            text += " Check the address and the cable, and close any program that is using it."
        self._say(text, is_problem=True)

    def _say(self, text: str, is_problem: bool = False, is_busy: bool = False) -> None:
        self.news.setText(text)
        restyle(self.news, "objectName", "problem" if is_problem else "")
        self.news.setVisible(bool(text))
        for each in (self.add, self.search):
            each.setEnabled(not is_busy)
