from .context import RunContext as RunContext
from .exposure import Exposure as Exposure
from .guards import Guard as Guard
from .limits import Limiter as Limiter
from .role_specs import register_role as register_role
