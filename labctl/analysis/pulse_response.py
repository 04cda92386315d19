from labctl.analysis.catalogue import Result, register_analysis
from labctl.storage.reader import Run


@register_analysis("pulse-response")
def pulse_response(run: Run) -> Result:
    """The lowest and highest unflagged conductance."""
    stream = run.streams["pulse"]
    conductance = stream["conductance"][stream["status"] == 0]
    return {"lowest_conductance_S": conductance.min(), "highest_conductance_S": conductance.max()}
