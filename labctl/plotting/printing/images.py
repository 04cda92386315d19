"""Draws the panels that show values as colours."""

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.gridspec import SubplotSpec

from instruments.core.roles import Floats
from labctl.plotting.axes import Axis, printable
from labctl.plotting.printing.lettering import describe, literal, small_size
from labctl.plotting.rasters import COLOUR_MAP, Gallery, Heatmap, colour_range


def draw_heatmap(axes: Axes, panel: Heatmap) -> None:
    _paint([axes], [panel.values], panel.scale)
    axes.set_aspect("equal" if panel.square else "auto")
    axes.tick_params(which="both", direction="out", top=False, right=False)
    describe(axes.xaxis, panel.x)
    describe(axes.yaxis, panel.y)
    cell = axes.bbox.height * 72 / axes.figure.dpi / max(panel.values.shape, default=1)
    size = min(7, 0.4 * cell) if panel.square else 7
    for text, column, row, colour in panel.numbers():
        axes.text(column, row, text, ha="center", va="center", fontsize=size, color=colour)


def draw_gallery(sheet: matplotlib.figure.Figure, room: SubplotSpec, panel: Gallery) -> None:
    grid = room.subgridspec(-(-len(panel.images) // panel.across), panel.across)
    frames = [sheet.add_subplot(grid[place]) for place in range(len(panel.images))]
    _paint(frames, [image for _, image in panel.images], panel.scale)
    for axes, (value, _) in zip(frames, panel.images, strict=True):
        axes.set_title(literal(printable(f"{panel.caption} {value:.6g}")), fontsize=small_size())
        axes.set_box_aspect(1)
        axes.set_axis_off()


def _paint(frames: list[Axes], images: list[Floats], scale: Axis) -> None:
    images = [scale.shown(each) for each in images]
    ends = colour_range(images, scale)
    norm = (LogNorm if scale.log else Normalize)(*ends or (1, 10))
    colours = matplotlib.colormaps[COLOUR_MAP].resampled(len(scale.names) or 256)
    for axes, image in zip(frames, images, strict=True):
        drawn = axes.imshow(image, colours, norm, aspect="auto", interpolation="nearest")
        axes.grid(False)
    if ends:
        bar = axes.figure.colorbar(drawn, ax=frames, pad=0.03).ax
        bar.tick_params(which="both", direction="out")
        describe(bar.yaxis, scale)
