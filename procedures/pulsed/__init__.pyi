from .find_switching import FindSwitching as FindSwitching
from .kinetics import Kinetics as Kinetics
from .pulse import Pulse as Pulse
from .pulse_iv import PulseIv as PulseIv
from .pulse_stream import PulseStream as PulseStream
from .relaxation import Relaxation as Relaxation
from .waveform import ArbitraryWaveform as ArbitraryWaveform
