"""What a run will apply, and for how long, before it starts."""

from labctl.gui.durations import time_text
from labctl.gui.plots.canvas import Canvas
from labctl.gui.plots.mark_items import MarkItems
from labctl.gui.widgets import tip
from labctl.plotting import Axis
from labctl.plotting.marks import Mark
from labctl.services.inspection import Duration
from labctl.services.outlines import Outline, OutlinePart

_HINT = (
    "The steps in the order that a simulated copy of the bench was given them. Time is not to "
    "scale, and waits are left out. A run that decides by its readings may take another course."
)
_EXTREMES = "The strongest steps that the procedure declares, not all of them in their order."


class Preview(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self.outline: Outline | None = None
        self._items = MarkItems(self.box, self.devicePixelRatioF)
        self.item.hideAxis("bottom")
        self.y_axis.describe(Axis("voltage", "V"))
        self.y_axis.setStyle(maxTickLevel=0)
        self.item.showGrid(False, True, 0.15)
        self.recolour()

    def present(self, outline: Outline | None) -> None:
        self.outline = outline
        lines = outline.lines if outline else {}
        self._items.draw([Mark("steps", *line, terminal) for terminal, line in lines.items()])
        self.name(_title(outline))
        self.graph.setToolTip(tip(_EXTREMES if outline and not outline.in_order else _HINT))
        timings = [("", "", each) for each in _timings(outline.stretches if outline else [])]
        self.write_key((self._items.key if len(lines) > 1 else []) + timings)
        self.item.setVisible(bool(lines))
        if lines:
            self.fit()

    def fit(self) -> None:
        self.box.autoRange(padding=0.05)

    def state_duration(self, duration: Duration | None, runs: int) -> None:
        if duration is None:
            self.readout.say("The duration is not known yet.")
            return
        about = "roughly" if duration.extrapolated else "about"
        each = f", first of {runs} runs" if runs > 1 else ""
        self.readout.say(f"On instruments: {about} {time_text(duration.on_hardware)}{each}.")

    def recolour(self) -> None:
        super().recolour()
        self.present(self.outline)


def _title(outline: Outline | None) -> str:
    if outline is None:
        return "Waveform"
    if not outline.lines:
        return "Waveform: none declared"
    if not outline.in_order:
        return "Strongest steps"
    return "Start of the waveform" if outline.goes_on else "Waveform"


def _timings(stretches: list[OutlinePart]) -> list[str]:
    """The true lengths, as the drawing is not to scale. A sweep's depends on its ranging."""
    texts = []
    for kind, noun in (("pulses", "Pulse"), ("reads", "Read"), ("waves", "Waveform")):
        if own := [each for each in stretches if each.kind == kind]:
            lengths = sorted(each.duration for each in own)
            span = " to ".join(dict.fromkeys(map(time_text, (lengths[0], lengths[-1]))))
            most = max(each.pulses for each in own)
            texts.append(f"{noun} {span}" + (f", up to {most:,} in a burst" if most > 1 else ""))
    return texts
