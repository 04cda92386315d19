"""Messages that float over the foot of the window, so that nothing moves when one appears."""

from collections.abc import Callable

from PyQt6.QtCore import QEvent, QObject, Qt
from PyQt6.QtWidgets import QFrame, QWidget

from labctl.gui.widgets import button, column, label, row

_CLEAR_OF_FORMS = 404  # pixels at the left, where the buttons that start a run are
_MARGIN = 6


class Banner(QFrame):
    """A message with one button, which blocks nothing. By default the button hides it."""

    def __init__(self, style: str, action: str, call: Callable[[], object] | None = None) -> None:
        super().__init__()
        self.setObjectName(style)
        self.message, self.button = label(wrap=True), button(action, call or self.hide)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setLayout(row(self.message, self.button, grow=self.message, margin=_MARGIN))
        self.hide()

    def say(self, text: str) -> None:
        """Empty text hides it."""
        self.message.setText(text)
        self.setVisible(bool(text))


class BannerStack(QWidget):
    def __init__(self, over: QWidget, *banners: Banner) -> None:
        super().__init__(over)
        self._over, self._banners = over, banners
        self._column = column(*banners)
        self.setLayout(self._column)
        self._column.setSizeConstraint(self._column.SizeConstraint.SetNoConstraint)
        for each in (over, self):
            each.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        cause = QEvent.Type.LayoutRequest if watched is self else QEvent.Type.Resize
        if event and event.type() == cause:
            self._place()
        return False

    def _place(self) -> None:
        width = self._over.width() - _CLEAR_OF_FORMS - _MARGIN
        any_shown = not all(banner.isHidden() for banner in self._banners)
        height = self._column.totalHeightForWidth(width) if any_shown else 0
        self.setGeometry(_CLEAR_OF_FORMS, self._over.height() - height - _MARGIN, width, height)
        self.raise_()
