"""Texts that were written for the command line, reworded for a form."""

import re
from collections.abc import Mapping

_PROFILE_ENTRY = re.compile(r"\bdevice\.([a-z_]+(?:\.[a-z_]+)*)")
_NAME = re.compile(r"(?<![\w./\\'-])([a-z]+(?:_[a-z]+)+)(?![\w/\\]|\.\w)(=\.\.\.|=)?")


def in_plain_words(text: str, captions: Mapping[str, str]) -> str:
    """`set_width` becomes its caption, and `device.set.width` "the device's set width".

    Advice on the bench file keeps that file's own names.
    """

    def entry(match: re.Match[str]) -> str:
        return "the device's " + re.sub(r"[._]", " ", match[1])

    def parameter(match: re.Match[str]) -> str:
        if (caption := captions.get(match[1])) is None:
            return match[0]
        lowered = caption[:1].lower() + caption[1:] if caption[1:2].islower() else caption
        return (lowered if match.start() else caption) + " = " * (match[2] == "=")

    text = _NAME.sub(parameter, text)
    return text if "bench file" in text else _PROFILE_ENTRY.sub(entry, text)
