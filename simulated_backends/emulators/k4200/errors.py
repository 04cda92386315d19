"""KXCI's error codes. Only the text of -992 is known word for word."""

UNKNOWN_COMMAND, BAD_ARGUMENT, WRONG_PAGE = -992, -993, -989
TEST_RUNNING, UNKNOWN_SEQUENCE, NO_SAMPLE_RATE = -980, -961, -951

MESSAGES = {
    UNKNOWN_COMMAND: "KXCI command error.",
    BAD_ARGUMENT: "KXCI argument error.",
    WRONG_PAGE: "Command not valid on this page.",
    TEST_RUNNING: "Command not valid during test execution.",
    UNKNOWN_SEQUENCE: "Segment Arb sequence not defined.",
    NO_SAMPLE_RATE: "No sample rate fits the test.",
}
# Version 1.13 sets no status bit for a bad argument. For the others it is not known.
UNFLAGGED = {BAD_ARGUMENT, TEST_RUNNING, UNKNOWN_SEQUENCE, NO_SAMPLE_RATE}


class KxciError(Exception):
    """The command has no effect, and `code` becomes the last error."""

    def __init__(self, code: int = BAD_ARGUMENT) -> None:
        super().__init__(code)
        self.code = code


def require(condition: object, code: int = BAD_ARGUMENT) -> None:
    if not condition:
        raise KxciError(code)
