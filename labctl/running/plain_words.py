"""Texts that were written for the command line, reworded for the window."""

import re
from collections.abc import Mapping

_NAME = re.compile(r"(?<![\w./\\'-])([a-z]+(?:_[a-z]+)+|[a-z]+(?==))(?![\w/\\]|\.\w)(=\.\.\.|=)?")
_PROFILE_ENTRY = re.compile(r"\bdevice\.([a-z_]+(?:\.[a-z_]+)*)")
_HAS_A_FIELD = (
    r"device\.(?:limits\.\w+|(?:read|set|reset|forming)\.\w+|conductance|area|pulse_budget)"
)
_UNDER_DEVICE, _UNDER_WIRING = (f"in the Set-up tab, under {page}" for page in ("Device", "Wiring"))
_ADVICE = {
    r"\S+ needs a value for [\w ]+\. Give ": "Fill in ",
    r"(?<==\.\.\.) (?=\w+=)": " and ",
    rf"The bench file has no ({_HAS_A_FIELD})\. Add it to the \[device\] table": (
        rf"This bench does not give \1. Add it {_UNDER_DEVICE}"
    ),
    rf"({_HAS_A_FIELD}) (?:in|to) the bench file": rf"\1 {_UNDER_DEVICE}",
    r"device\.limits\.\w+": "device.limits",
    r"pulses\.voltage_limit in the bench file": f"the highest pulse {_UNDER_WIRING}",
    r"Add a \[pulses\] table .* = true": f"Say what limits their current {_UNDER_WIRING}",
    r"The model 'transistor' has a gate\. Name its terminal as device\.gate": (
        f"This needs a device with a gate. If yours has one, say so {_UNDER_WIRING}"
    ),
    r"(channel\. Give it one) in the bench file": rf"\1 {_UNDER_WIRING}",
}


def in_plain_words(text: str, captions: Mapping[str, str]) -> str:
    """`set_width` becomes its caption, and `device.set.width` "the device's set width".

    Advice on the bench file points to the Set-up tab. For an entry that has no field there, it
    keeps the file's own names.
    """

    def entry(match: re.Match[str]) -> str:
        return "the device's " + re.sub(r"[._]", " ", match[1])

    def parameter(match: re.Match[str]) -> str:
        if (caption := captions.get(match[1])) is None:
            return match[0]
        if match[2] == "=...":
            return f"“{caption}”"
        lowered = caption[:1].lower() + caption[1:] if caption[1:2].islower() else caption
        starts_sentence = not match.start() or text[: match.start()].endswith(". ")
        return (caption if starts_sentence else lowered) + " = " * (match[2] == "=")

    for pattern, advice in _ADVICE.items():
        text = re.sub(pattern, advice, text)
    text = _NAME.sub(parameter, text)
    return text if "bench file" in text else _PROFILE_ENTRY.sub(entry, text)
