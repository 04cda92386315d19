"""Figures as descriptions with no toolkit in them. matplotlib and the window only draw them.

panel = Panel(Axis("time", "s", log=True), Axis("conductance", "S"))
panel.points(time, conductance, "reads").line(time, fitted, "power law", "fit")
Figure("Retention", panel).save("look.png")
"""

from labctl.plotting.axes import Axis
from labctl.plotting.figures import Figure, Panel
from labctl.plotting.print_style import PrintStyle
from labctl.plotting.rasters import Heatmap

__all__ = ["Axis", "Figure", "Heatmap", "Panel", "PrintStyle"]
