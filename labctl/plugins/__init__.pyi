from .loading import load_plugin as load_plugin
from .procedures import all_procedures as all_procedures
from .procedures import find_procedure as find_procedure
