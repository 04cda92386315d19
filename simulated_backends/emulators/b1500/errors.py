"""The instrument's error codes. Only the texts of 0, 100 and 153 are known word for word."""

MESSAGES = {
    0: "No Error.",
    100: "Undefined GPIB command.",
    102: "Incorrect numeric data syntax.",
    103: "Wrong number of parameters or commands.",
    120: "Incorrect parameter value.",
    121: "No such channel number.",
    122: "Wrong number of channels.",
    123: "The output and compliance do not go together.",
    124: "This module has no such range.",
    126: "Pulse base and peak differ in sign.",
    130: "Log sweep start and stop differ in sign.",
    150: "The command line is too long.",
    151: "Not allowed on this channel.",
    153: "No module for the specified channel.",
    200: "The output switch is off.",
    201: "Compliance must be set.",
    202: "The interlock must be closed.",
    205: "DZ must come before RZ.",
    212: "Incorrect compliance.",
    214: "MM must come before a trigger.",
    220: "No sweep source is set.",
    221: "No pulsed sweep source is set.",
    222: "No pulsed bias source is set.",
    223: "Incorrect compliance for the sweep source.",
    227: "The sweep was aborted.",
    230: "No pulse source is set.",
    231: "Incorrect compliance for the pulse source.",
    233: "Incorrect pulse timing.",
    238: "The pulse is too wide.",
    239: "The pulse is too narrow.",
    260: "The data buffer is full.",
    310: "The interlock opened, so the instrument was reset.",
    321: "Not available for the CMU.",
    322: "Not available for an SMU.",
    650: "Not available in this data format.",
    2000: "No SPGU is installed.",
    2101: "SPGU load impedance is out of limits.",
    2103: "SPGU period is out of limits.",
    2104: "SPGU pulse count or duration is out of limits.",
    2105: "SPGU level is out of limits.",
    2106: "SPGU leading edge is out of limits.",
    2107: "SPGU trailing edge is out of limits.",
    2111: "SPGU pulse is shorter than its leading edge.",
    2112: "SPGU pulse does not fit in the period.",
    2113: "SPGU delay is out of limits.",
    2114: "SPGU width is out of limits.",
    2151: "There is no ALWG data.",
}


class FlexError(Exception):
    """The command has no effect, and `code` joins the error queue."""

    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code


def require(condition: object, code: int = 120) -> None:
    if not condition:
        raise FlexError(code)
