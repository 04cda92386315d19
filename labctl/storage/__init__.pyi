from .labels import Labels as Labels
from .reader import Run as Run
from .reader import Stream as Stream
from .reader import load as load
from .recorder import Recorder as Recorder
