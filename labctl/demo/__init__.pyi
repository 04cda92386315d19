from .tour import run_demo as run_demo
