from .listener import Listener as Listener
from .station import Station as Station
