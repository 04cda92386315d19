"""A drop-down list of names, each shown in words."""

from collections.abc import Callable, Mapping

from PyQt6.QtWidgets import QComboBox


class ChoiceBox(QComboBox):
    def __init__(self, name: str, chosen: Callable[[], object], letters: int = 12) -> None:
        """`chosen` is called when the user picks an entry."""
        super().__init__()
        self._words: list[tuple[str, str]] = []
        self.setAccessibleName(name)
        self.setMaxVisibleItems(20)
        self.setMinimumContentsLength(letters)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.activated.connect(lambda: chosen())

    @property
    def value(self) -> str:
        return str(self.currentData() or "")

    def offer(self, words: Mapping[str, str], value: str) -> None:
        if list(words.items()) != self._words:
            self._words = list(words.items())
            self.clear()
            for name, text in self._words:
                self.addItem(text, name)
            if view := self.view():
                view.setMinimumWidth(view.sizeHintForColumn(0) + 30)
        self.setCurrentIndex(max(self.findData(value), 0))
