from .pulse import Pulse as Pulse
from .pulse_iv import PulseIv as PulseIv
from .pulse_stream import PulseStream as PulseStream
from .relaxation import Relaxation as Relaxation
