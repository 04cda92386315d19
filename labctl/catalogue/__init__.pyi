from .labelling import label as label
from .listed_runs import ListedRun as ListedRun
from .selecting import RunSelection as RunSelection
from .selecting import find as find
from .tables import table as table
from .variables import Variable as Variable
