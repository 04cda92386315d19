import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]
PACKAGES = [
    ".".join(path.parent.relative_to(CHECKOUT).parts)
    for root in ("labctl", "instruments", "procedures", "simulated_backends")
    for path in sorted((CHECKOUT / root).rglob("__init__.py"))
]


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_says_what_it_is_for_and_has_the_names_that_it_lists(name):
    package = importlib.import_module(name)
    assert package.__doc__
    for exported in getattr(package, "__all__", ()):
        assert not inspect.ismodule(getattr(package, exported))


def test_a_name_brings_only_what_it_needs():
    code = "import sys, labctl, labctl.cli; labctl.Refused; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
