from .commented_csv import export_csv as export_csv
from .exports import export as export
