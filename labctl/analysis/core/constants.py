"""Physical constants, in SI units. Importing SciPy's would slow every command."""

CHARGE = 1.602176634e-19
BOLTZMANN = 1.380649e-23
VACUUM_PERMITTIVITY = 8.8541878188e-12
