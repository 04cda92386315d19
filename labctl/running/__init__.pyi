from .replaying import replay as replay
from .runner import RunHooks as RunHooks
from .runner import carry_out as carry_out
from .runner import make_procedure as make_procedure
from .runner import run as run
from .sessions import Session as Session
from .sessions import session as session
from .spec import RunSpec as RunSpec
