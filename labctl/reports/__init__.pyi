from .figure_files import write_figures as write_figures
from .html import write_report as write_report
