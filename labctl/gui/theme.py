"""Light and dark colours."""

from typing import NamedTuple

from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

from labctl.plotting.colours import ON_BLACK, ON_WHITE, Palette


class Theme(NamedTuple):
    window: str
    base: str
    button: str
    text: str
    faint: str
    accent: str
    error: str
    good: str
    plots: Palette


LIGHT = Theme(
    *("#eff1f4", "#ffffff", "#f7f8fa", "#1b2027", "#667080", "#1565c0", "#c01c28", "#1b7a3d"),
    ON_WHITE,
)
DARK = Theme(
    *("#24282e", "#16191d", "#343a42", "#e4e8ee", "#97a1af", "#2f7fd6", "#ff7b7b", "#5fd38a"),
    ON_BLACK,
)

_STYLE = """
#faint {{ color: {faint}; }}
#title {{ font-weight: bold; }}
QToolButton::menu-indicator {{ image: none; }}
#good {{ color: {good}; }}
#roomy::item {{ padding: 2px 10px 2px 2px; }}
#problem {{ color: {error}; }}
QLineEdit[wrong="true"] {{ border: 2px solid {error}; border-radius: 2px; }}
#primary {{ background: {accent}; color: white; font-weight: bold; border-radius: 3px;
            padding: 5px 14px; }}
#primary:disabled {{ background: {button}; color: {faint}; }}
#off {{ background: #c01c28; color: white; font-weight: bold; border-radius: 4px;
        padding: 8px 16px; }}
#off:hover {{ background: #e01b24; }}
#off:pressed, #primary:pressed {{ background: #444c56; }}
#badge {{ font-weight: bold; border-radius: 4px; padding: 8px 12px; background: #5c6673;
          color: white; }}
#badge[state="SIMULATED"] {{ background: #00747f; }}
#badge[state="LIVE"] {{ background: #ffc400; color: black; }}
#notice {{ background: #ffe9b3; border-radius: 4px; }}
#notice QLabel {{ color: black; }}
#alarm {{ background: #c01c28; border-radius: 4px; }}
#alarm QLabel {{ color: white; font-weight: bold; font-size: 13pt; }}
"""

_current = LIGHT


def current() -> Theme:
    return _current


def style_sheet() -> str:
    return _STYLE.format(**_current._asdict())


def apply(theme: Theme) -> None:

    global _current
    _current = theme
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.button), QColor(theme.window))
    for colour, roles in (
        (theme.base, (role.Base, role.ToolTipBase)),
        (theme.window, (role.AlternateBase,)),
        (theme.text, (role.Text, role.WindowText, role.ButtonText, role.ToolTipText)),
        (theme.faint, (role.PlaceholderText,)),
        (theme.accent, (role.Highlight,)),
        ("white", (role.HighlightedText,)),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(theme.faint))
    QApplication.setPalette(palette)
