from .endurance import cell_is_dead as cell_is_dead
