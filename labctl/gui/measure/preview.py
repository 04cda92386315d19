"""What a run will apply, and for how long, before it starts."""

from labctl.gui.durations import time_text
from labctl.gui.plots.canvas import Canvas
from labctl.gui.plots.mark_items import MarkItems
from labctl.gui.widgets import tip
from labctl.plotting import Axis
from labctl.plotting.marks import Mark
from labctl.services.inspection import Duration
from labctl.services.outlines import Outline

_LABELLED_UP_TO = 7


class Preview(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self.outline: Outline | None = None
        self._items = MarkItems(self.box, self.devicePixelRatioF)
        self.graph.setToolTip(tip("Each kind of step is drawn once, above its true length."))
        self.x_axis.setHeight(self.fontMetrics().height() + 10)
        self.y_axis.describe(Axis("voltage", "V"))
        self.y_axis.setStyle(maxTickLevel=0)
        self.item.showGrid(False, True, 0.15)
        self.recolour()

    def present(self, outline: Outline | None) -> None:
        self.outline = outline
        lines, durations = outline or ({}, [])
        self._items.draw([Mark("steps", *line, terminal) for terminal, line in lines.items()])
        shown = durations if len(durations) <= _LABELLED_UP_TO else []
        self.x_axis.setTicks([[(n + 0.5, time_text(length)) for n, length in enumerate(shown)]])
        on = f" on {next(iter(lines))}" if len(lines) == 1 else ""
        self.name("Waveform" + (": none declared" if outline and not lines else on))
        self.write_key(self._items.key if len(lines) > 1 else [])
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
        each = f", for the first of {runs} runs" if runs > 1 else ""
        self.readout.say(f"Estimated bench time: {about} {time_text(duration.on_hardware)}{each}.")

    def recolour(self) -> None:
        super().recolour()
        self.present(self.outline)
