from .trade_off import optimum_bits as optimum_bits
from .uncertainty import predictive_entropy as predictive_entropy
