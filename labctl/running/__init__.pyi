from .replaying import replay as replay
from .resuming import resume as resume
from .runner import make_procedure as make_procedure
from .runner import run as run
from .sessions import Session as Session
from .sessions import session as session
