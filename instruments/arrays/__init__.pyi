from .disturb import DisturbCheck as DisturbCheck
from .lines import ArrayLines as ArrayLines
from .wired import WiredArray as WiredArray
