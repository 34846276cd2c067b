"""The apostrophe that keeps a cell of text from being run as a formula or read as a number."""

import re

EXPONENT_FORM = r"-?[0-9](?:\.[0-9]+)?[eE][+-][0-9]{2}"
"""How R and NumPy write some whole numbers. The reader takes such an id for the number."""

# Text that is behind apostrophes already gets one more, which lets the reader remove exactly one.
# A negative number is no formula.
NEEDS_APOSTROPHE = re.compile(rf"(?!-[0-9]+(?:\.[0-9]+)?\Z)'*(?:[=+\-@\t\r＝＋－＠]|{EXPONENT_FORM}\Z)")


def unescaped(text: str) -> str:
    """A cell without the apostrophe that `csv_chunks` gave it."""
    return text[1:] if text.startswith("'") and NEEDS_APOSTROPHE.match(text[1:]) else text
