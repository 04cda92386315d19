"""What the data sheet and the list of runs share: a table that stays quick with many rows."""

from PyQt6.QtCore import QAbstractTableModel, QItemSelectionModel, QItemSelectionRange, Qt
from PyQt6.QtWidgets import QHeaderView, QTableView


class LongTable(QTableView):
    def __init__(self, model: QAbstractTableModel) -> None:
        super().__init__()
        self.setModel(model)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        top, side, chosen = self.horizontalHeader(), self.verticalHeader(), self.selectionModel()
        assert top is not None and side is not None and chosen is not None
        self.top, self.side, self.chosen = top, side, chosen
        side.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        side.setMinimumSectionSize(1)
        side.setDefaultSectionSize(self.fontMetrics().height() + 5)
        side.setDefaultAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        for each in (top, side):  # or to paint a heading, it would ask the model about every row
            each.setSelectionModel(QItemSelectionModel(model, self))
            each.setResizeContentsPrecision(0)

    def chosen_rows(self) -> list[int]:
        parts = (range(each.top(), each.bottom() + 1) for each in self._blocks())
        return sorted({row for part in parts for row in part})

    def chosen_columns(self) -> list[int]:
        parts = (range(each.left(), each.right() + 1) for each in self._blocks())
        return sorted({column for part in parts for column in part})

    def fit_column(self, place: int, texts: list[str], most: int = 40) -> None:
        """To some of its texts, of which it shows at most so many letters."""
        widest = max(self.fontMetrics().horizontalAdvance(each[:most]) for each in texts)
        self.setColumnWidth(place, widest + 20)

    def _blocks(self) -> list[QItemSelectionRange]:
        selection = self.chosen.selection()
        return [selection[place] for place in range(len(selection))]
