from labctl.analysis.catalogue import Result, register_analysis
from labctl.analysis.columns import columns, unflagged
from labctl.storage.reader import Run


@register_analysis("pulse-response")
def pulse_response(run: Run) -> Result:
    """The lowest and highest unflagged conductance."""
    conductance = unflagged(columns(run, "conductance"))["conductance"]
    return {"lowest_conductance_S": conductance.min(), "highest_conductance_S": conductance.max()}
