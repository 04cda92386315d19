from .registry import analyse as analyse
from .registry import register_analysis as register_analysis
from .registry import result_of as result_of
from .results import Conclusion as Conclusion
from .results import Missing as Missing
from .results import Result as Result
from .results import Value as Value
from .results import Verdict as Verdict
