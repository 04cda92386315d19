from .roles import mix as mix
from .sources import MixedSources as MixedSources
