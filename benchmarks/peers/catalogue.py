"""Every row, by the name that chooses it."""

import fetching
import inference
import line_resistance
import nist_tests
import round_trips
import start_up
import storing
import training

ROWS = training.ROWS | inference.ROWS | storing.ROWS | fetching.ROWS | start_up.ROWS
ON_REQUEST = training.SURVEY | line_resistance.ROWS | nist_tests.ROWS | round_trips.ROWS
