from .base import Emulator as Emulator
from .base import Reply as Reply
from .faults import Fault as Fault
