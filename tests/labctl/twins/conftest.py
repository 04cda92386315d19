import pytest

from labctl.plotting import Figure


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering an overlay takes longer than most fits."""
    monkeypatch.setattr(Figure, "save", lambda *arguments, **options: None)
