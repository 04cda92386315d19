"""A canvas whose scales and limits the user can choose."""

from dataclasses import replace

from instruments.core.errors import Refused
from labctl.comparing.axis_changes import AxisChanges, changed_axis
from labctl.gui.plots.axis_bar import AxisChoice, AxisFields
from labctl.gui.plots.canvas import Canvas
from labctl.gui.widgets import boxed, label, row
from labctl.plotting import Axis, Panel
from labctl.plotting.figures import AnyPanel

Choices = dict[tuple[object, ...], dict[str, AxisChoice]]
"""By what a panel shows, and then by the name of its axis: x, y or scale."""

_NAMES = {"x": "X", "y": "Y", "scale": "Colours"}


class PanelCanvas(Canvas):
    """A choice holds for every panel of the same quantities, and so from one run to the next."""

    panel: AnyPanel | None
    adjustable: tuple[str, ...]  # the last is the one that the Log button turns

    def __init__(self, view_box: object = None) -> None:
        super().__init__(view_box)
        self.choices: Choices = {}
        self.fields: dict[str, AxisFields] = {}
        self.mistake = label("", "problem", wrap=True)
        self.log = self.tool("Log", "Show the magnitude on a logarithmic scale")
        self.limits = self.tool("Limits", "Type the ends of the axes, such as 1 nA")
        for place, each in enumerate((self.log, self.limits), 1):
            self.tools.insertWidget(place, each)
            each.setCheckable(True)
        self.log.clicked.connect(self._turn_log)
        self.limits.toggled.connect(self._show_fields)

    def rescale(self) -> None:
        """Draw again, with the axes as they are now chosen."""
        raise NotImplementedError

    def autoscale(self) -> None:
        if self.panel:
            self._choose({name: AxisChoice(log=e.log) for name, e in self._choice().items()})
        super().autoscale()

    def as_chosen(self) -> AnyPanel:
        assert self.panel
        panel, mistakes = with_choices(self.panel, self.choices)
        chosen = self._choice()
        self.log.setChecked(getattr(panel, self.adjustable[-1]).log)
        self.log.setEnabled(not getattr(panel, self.adjustable[-1]).names)
        if any(each.low or each.high for each in chosen.values()):  # so that they are not forgotten
            self.limits.setChecked(True)
        for name, fields in self.fields.items():
            choice = chosen.get(name, AxisChoice())
            fields.present(choice, getattr(panel, name).log, name in mistakes)
        if self.fields:
            self.mistake.setText(" ".join(mistakes.values()))
            self.mistake.setVisible(bool(mistakes))
        return panel

    def _choice(self) -> dict[str, AxisChoice]:
        return self.choices.get(subject_of(self.panel), {}) if self.panel else {}

    def _choose(self, choices: dict[str, AxisChoice]) -> None:
        if self.panel and self._choice() | choices != self._choice():
            self.choices[subject_of(self.panel)] = self._choice() | choices
            self.rescale()

    def _turn_log(self) -> None:
        self._choose({self.adjustable[-1]: AxisChoice(log=self.log.isChecked())})

    def _read_fields(self) -> None:
        self._choose({name: fields.choice() for name, fields in self.fields.items()})

    def _show_fields(self, shown: bool) -> None:
        if not self.fields:
            self.fields = {name: AxisFields(_NAMES[name]) for name in self.adjustable}
            for each in self.fields.values():
                each.edited.connect(self._read_fields)
            self._bar = boxed(row(*self.fields.values()))
            self.parts.insertWidget(1, self._bar)
            self.parts.insertWidget(2, self.mistake)
            self.mistake.hide()
        self._bar.setVisible(shown)
        if not shown:
            self.autoscale()
        elif self.panel:
            self.as_chosen()


def subject_of(panel: AnyPanel) -> tuple[object, ...]:
    axes = (panel.x, panel.y) if isinstance(panel, Panel) else (panel.scale,)
    return tuple((each.quantity, each.unit, each.log) for each in axes)


def with_choices(panel: AnyPanel, choices: Choices) -> tuple[AnyPanel, dict[str, str]]:
    """Also gives the reason for each axis whose limits cannot be used."""
    axes: dict[str, Axis] = {}
    mistakes = {}
    for name, (low, high, log) in choices.get(subject_of(panel), {}).items():
        scale = "" if log is None else "log" if log else "linear"
        axes[name] = axis = changed_axis(getattr(panel, name), AxisChanges(scale=scale))
        try:
            axes[name] = changed_axis(axis, AxisChanges(f"{low}..{high}" * bool(low or high)))
        except Refused as refusal:
            mistakes[name] = str(refusal)
    return replace(panel, **axes), mistakes  # type: ignore[arg-type]
