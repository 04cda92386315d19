from .choosing import choose as choose
from .columns import table_with as table_with
from .plot_tables import register_table as register_table
from .table import Table as Table
from .temperature import temperature_of as temperature_of
