"""The library's return codes. Which firmware code goes with which fault is a guess."""

OUT_OF_RANGE, BAD_STRING, OUT_OF_CONTEXT, NOT_SUPPORTED, VISA_ERROR, FIRMWARE = range(-1, -7, -1)
NO_CHANNEL, NO_PATTERN, NAME_TAKEN, NOT_RUNNING = -9, -10, -12, -13
NOT_READY, ERASED = -14, -15


class LibraryError(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


def expect(condition: object, code: int, text: str) -> None:
    if not condition:
        raise LibraryError(code, text)


def firmware_expects(condition: object, number: int, text: str) -> None:
    expect(condition, FIRMWARE, f"{number}: {text}")
