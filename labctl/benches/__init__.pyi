from .bench_file import BenchSpec as BenchSpec
from .bench_file import read_bench as read_bench
from .bench_file import simulated_counterpart as simulated_counterpart
from .connect import open_bench as open_bench
from .connect import open_spec as open_spec
from .driver_spec import DriverSpec as DriverSpec
from .serving import serve as serve
