from .circuit import Drive as Drive
from .devices import DeviceModel as DeviceModel
from .devices import Noise as Noise
from .emulators import Emulator as Emulator
from .emulators import Reply as Reply
