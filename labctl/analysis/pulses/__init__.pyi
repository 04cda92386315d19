from .trains import pulse_trains as pulse_trains
from .waveforms import captured_pulses as captured_pulses
