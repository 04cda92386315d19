from .training import Ann as Ann
