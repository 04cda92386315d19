from .base import DeviceModel as DeviceModel
from .base import Noise as Noise
from .base import Stimulus as Stimulus
