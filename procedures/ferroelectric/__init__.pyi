from .pund import Pund as Pund
