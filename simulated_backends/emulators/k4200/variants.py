"""The other reading of each point on which the sources disagree, or are silent."""

BARE_READINGS = "bare-readings"  # DO gives no status letters
PLAIN_TIMES = "plain-times"  # timestamps have no exponent
LATE_START = "late-start"  # just after ME1, a poll still finds it idle
UNSTORED_STOP = "unstored-stop"  # EC 1 leaves out the point that hit the compliance
SHARED_BUFFER = "shared-buffer"  # all measured names together have 4,096 readings
AS_4145 = "as-4145"  # it starts by imitating an HP 4145, which has no *OPT?
SHORT_CAPTURES = "short-captures"  # a Segment Arb test is thinned to 4,096 samples, or refused
WHOLE_RATES = "whole-rates"  # a sample rate with a fraction is refused
INIT_FIRST = "init-first"  # a pulse output cannot be set before :PMU:INIT
KEPT_POINTS = "kept-points"  # until the next :PMU:INIT, each test adds to the last one's data

VARIANTS = (
    *(BARE_READINGS, PLAIN_TIMES, LATE_START, UNSTORED_STOP, SHARED_BUFFER, AS_4145),
    *(SHORT_CAPTURES, WHOLE_RATES, INIT_FIRST, KEPT_POINTS),
)
