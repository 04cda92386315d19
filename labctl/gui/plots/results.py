"""The numbers beside the plots: a few in large type, and the rest folded."""

import html
from collections.abc import Sequence
from itertools import chain

from PyQt6.QtCore import QUrl
from PyQt6.QtWidgets import QTextBrowser

from labctl.analysis.key_results import KeyResult
from labctl.gui import theme
from labctl.services.viewing.findings import Findings, ResultSection

_LONGEST_BESIDE = 20  # characters; a longer value goes under its name
_LONGEST_LARGE = 12
_MOST_ROWS = 150


class Results(QTextBrowser):
    """A section that the user has opened or folded stays so for the next run."""

    def __init__(self) -> None:
        super().__init__()
        self._findings: Sequence[Findings] = ()
        self._is_open: dict[str, bool] = {}
        self._page = ""
        self.setPlaceholderText("Results appear here.")
        self.setOpenLinks(False)
        self.anchorClicked.connect(self._clicked)

    def present(self, *findings: Findings) -> None:
        self._findings = findings
        self.recolour()

    def turn(self, section: ResultSection) -> None:
        self._is_open[section.title] = not self._is_open.get(section.title, section.is_open)
        self.recolour()

    def sections(self) -> list[ResultSection]:
        return list(chain.from_iterable(each.sections for each in self._findings))

    def recolour(self) -> None:
        colours, parts = theme.current(), []
        for each in self._findings:
            parts.append(f"<p class='name'>{html.escape(each.heading)}</p>" * bool(each.heading))
            parts.append(_key_results(each.key_results))
            parts += [self._section(section) for section in each.sections if section.rows]
        style = f".name {{ color: {colours.faint} }} p {{ margin: 5px 0 2px 0 }}"
        style += f" a {{ color: {colours.text}; text-decoration: none; font-weight: bold }}"
        page = f"<style>{style}</style>{''.join(parts)}" * any(parts)
        if page != self._page and (bar := self.verticalScrollBar()):
            self._page, place = page, bar.value()
            self.setHtml(page)
            bar.setValue(place)

    def _clicked(self, link: QUrl) -> None:
        self.turn(self.sections()[int(link.toString())])

    def _section(self, section: ResultSection) -> str:
        is_open = self._is_open.get(section.title, section.is_open)
        title = f"{'▾' if is_open else '▸'} {html.escape(section.title)}"
        rows = section.rows[:_MOST_ROWS] if is_open else ()
        more = [("", f"and {len(section.rows) - _MOST_ROWS:,} more")]
        rows = [*rows, *more * (is_open and len(section.rows) > _MOST_ROWS)]
        link = f"<p><a href='{self.sections().index(section)}'>{title}</a></p>"
        return link + "".join(_row(*each) for each in rows)


def _key_results(results: Sequence[KeyResult]) -> str:
    lines = []
    for name, text, error, _ in results:
        size = "15pt" if len(text) <= _LONGEST_LARGE else "11pt"
        value = f"<span style='font-size:{size}; font-weight:bold'>{html.escape(text)}</span>"
        value += f" <span class='name'>{html.escape(error).replace(' ', '&nbsp;')}</span>" * bool(
            error
        )
        lines.append(f"<p><span class='name'>{html.escape(name)}</span><br>{value}</p>")
    return "".join(lines) + "<hr>" * bool(lines)


def _row(name: str, value: str) -> str:
    """A table for each row lets a short value leave its room to a long name."""
    grey, shown = f"<span class='name'>{html.escape(name)}</span>", html.escape(value)
    cells = f"<td>{grey}{'<br>' if name else ''}{shown}</td>"
    if name and len(value) <= _LONGEST_BESIDE:
        cells = f"<td>{grey}</td><td align='right' style='white-space:nowrap'>{shown}</td>"
    return f"<table width='100%' cellspacing='1'><tr>{cells}</tr></table>"
