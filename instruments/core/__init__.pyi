from .catalogue import Catalogue as Catalogue
from .clock import Clock as Clock
from .profile import Profile as Profile
from .units import format_quantity as format_quantity
from .units import parse_quantity as parse_quantity
