from .datasets import Dataset as Dataset
from .datasets import Examples as Examples
from .datasets import load_dataset as load_dataset
