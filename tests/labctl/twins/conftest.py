import pytest
from matplotlib.figure import Figure


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering an overlay takes longer than most fits."""
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: None)
