from .report import write_reproduction as write_reproduction
