from .listener import Listener as Listener
from .station import ServedClock as ServedClock
