"""A panel with its title, as the window shows one."""

from dataclasses import dataclass

from labctl.plotting.figures import AnyPanel, Figure, Panel, simulated_suffix
from labctl.plotting.grouping import Curves
from labctl.plotting.sketches import Sketch
from procedures.framework.streams import Plot


@dataclass(eq=False)
class Titled:
    """The title of simulated data says so, as an exported image then does."""

    name: str  # short, for a tab
    panel: AnyPanel
    origin: str = ""  # as a Figure's
    heading: str = ""  # if it says more than the name
    rows: int = 0  # that lie behind the panel
    thinned: Plot | None = None  # to read again for a zoom
    growing: Sketch | None = None  # of a run that is under way

    @property
    def title(self) -> str:
        return (self.heading or self.name) + simulated_suffix(bool(self.origin), self.origin)

    @classmethod
    def of(cls, sketch: Sketch, simulated: bool) -> "Titled":
        thinned = sketch.plot if isinstance(sketch, Curves) and sketch.thinned else None
        origin = "simulated" * simulated
        return cls(sketch.plot.title, sketch.panel(), origin, "", sketch.rows, thinned)

    @classmethod
    def panels_of(cls, figure: Figure) -> list["Titled"]:
        def name(panel: AnyPanel) -> str:
            if len(figure.panels) == 1:
                return figure.title.partition(":")[0]
            if own := panel.title.partition(":")[0]:  # what follows are values
                return own[0].upper() + own[1:]
            return f"{figure.title.partition(',')[0]}: {_subject(panel)}"

        return [
            cls(
                name(each), each, figure.origin, ": ".join(filter(None, (figure.title, each.title)))
            )
            for each in figure.panels
        ]


def _subject(panel: AnyPanel) -> str:
    if not isinstance(panel, Panel):
        return panel.scale.quantity
    return panel.x.quantity if panel.y.unit == "share" else panel.y.quantity
