from .training import Rc as Rc
