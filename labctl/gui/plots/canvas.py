"""What every plot has: themed axes, a title, a readout and export."""

import html
from pathlib import Path
from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtGui import QPixmap
from PyQt6.QtWidgets import QApplication, QMenu, QSizePolicy, QToolButton, QWidget

from instruments.core.errors import Refused
from labctl.gui import theme
from labctl.gui.plots.axis import AxisView
from labctl.gui.plots.mark_items import KeyEntry
from labctl.gui.widgets import Line, add_action, choose_files, column, label, row, tip


class Canvas(QWidget):
    def __init__(self, view_box: Any = None) -> None:
        super().__init__()
        self.x_axis, self.y_axis = (
            AxisView("bottom", maxTickLength=4),
            AxisView("left", maxTickLength=4),
        )
        axes = {"bottom": self.x_axis, "left": self.y_axis}
        self.graph = pg.PlotWidget(axisItems=axes, enableMenu=False, viewBox=view_box)
        self.graph.setMinimumSize(180, 90)
        self.graph.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.item = self.graph.getPlotItem()
        self.item.hideButtons()
        self.item.layout.setContentsMargins(2, 8, 12, 2)
        self.box = self.item.getViewBox()
        self.box.disableAutoRange()
        for axis in axes.values():
            axis.setStyle(maxTickLevel=1)
        self.title, self.readout = label("", "title", wrap=True), Line("faint")
        self.title.setMinimumWidth(1)
        self.key = label(wrap=True)
        self.key.setTextFormat(Qt.TextFormat.RichText)
        self.key.setMinimumWidth(1)
        self.key.hide()
        self._key_entries: list[KeyEntry] = []
        self.tools = row(self.title, grow=self.title)
        self.tools.setSpacing(0)
        hint = "Show everything. Drag to pan, and turn the wheel to zoom."
        self.tool("Autoscale", hint).clicked.connect(lambda: self.autoscale())
        self._add_export()
        self.parts = column(self.tools, self.graph, self.key, self.readout, grow=self.graph)
        self.parts.setSpacing(1)
        self.setLayout(self.parts)
        self.graph.scene().sigMouseMoved.connect(self._moved)

    def tool(self, text: str, hint: str) -> QToolButton:
        made = QToolButton()
        made.setText(text)
        made.setToolTip(tip(hint))
        made.setAutoRaise(True)
        self.tools.addWidget(made)
        return made

    def name(self, title: str) -> None:
        self.title.setText(title)

    def write_key(self, entries: list[KeyEntry], title: str = "") -> None:
        """Under the axes, the key hides no data."""
        entries = [("", "", f"{title}:")] * bool(title and entries) + entries
        if entries == self._key_entries:
            return
        self._key_entries = entries
        self.key.setText(
            " &nbsp; ".join(
                f"<font color='{colour}'>{sign}</font>&nbsp;"
                + html.escape(name).replace(" ", "&nbsp;")
                for sign, colour, name in entries
            )
        )
        self.key.setVisible(bool(entries))

    def autoscale(self) -> None:
        self.fit()

    def fit(self) -> None:
        self.box.autoRange(padding=0.02)

    def hover(self, x: float, y: float) -> None:
        """The pointer is here, in the axes' coordinates."""

    def recolour(self) -> None:
        colours = theme.current()
        self.graph.setBackground(colours.base)
        for axis in (self.x_axis, self.y_axis):
            axis.setPen(colours.faint)
            axis.setTextPen(colours.text)

    def picture(self) -> QPixmap:
        """With its title and its key, and without the buttons."""
        buttons = [each for each in self.findChildren(QToolButton) if not each.isHidden()]
        for each in buttons:
            each.hide()
        picture = self.grab()
        for each in buttons:
            each.show()
        return picture

    def save_image(self, path: Path) -> None:
        if not self.picture().save(str(path)):
            raise Refused(f"{path} cannot be written. Choose another folder, and end in .png.")

    def _add_export(self) -> None:
        self.menu = menu = QMenu(self)
        add_action(menu, "Copy picture", self._copy_image)
        add_action(menu, "Save picture…", self._choose_image)
        export = self.tool("Copy ▾", "Copy or save this plot")
        export.setMenu(menu)
        export.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        export.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)

    def _copy_image(self) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setPixmap(self.picture())

    def _choose_image(self) -> None:
        choose_files(
            self, "Save picture", lambda p: self.save_image(p[0]), "*.png", save_as="plot.png"
        )

    def _moved(self, position: QPointF) -> None:
        if self.box.sceneBoundingRect().contains(position):
            point = self.box.mapSceneToView(position)
            self.hover(point.x(), point.y())
