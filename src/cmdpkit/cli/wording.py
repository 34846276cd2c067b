"""The readers' messages name their options as Python and JSON do. Here they get the command line's flags."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cmdpkit.errors import InputError, ServiceError

_MAPPING = r'\{"[^{}]*": (?:null|"[^{}]*")\}'
# A user's own text stands in quotes, and is matched first so that it stays as it is.
_PHRASE = re.compile(
    rf"(?P<example>in columns(?::|, as in) {_MAPPING})|(?P<mapping>{_MAPPING})(?: in columns)?"
    r"""|(?P<quoted>(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w))"""
    r"|\bin (?P<place>columns|features)\b"
    r"|(?:^|(?<=: ))(?P<subject>columns|features)(?= (?:maps|must|has|gives|names))"
    r"|(?P<last_row>\blast_row\b)"
)


def in_flags(message: str, column_flag: str = "--column") -> str:
    flags = {"columns": column_flag, "features": "--features"}

    def reworded(found: re.Match[str]) -> str:
        if found["example"] or found["mapping"]:
            with suppress(ValueError):
                mapping = json.loads(found[0][found[0].index("{") : found[0].rindex("}") + 1])
                words = (shlex.quote(f"{ours}={theirs or ''}") for ours, theirs in mapping.items())
                return "with " * bool(found["example"]) + " ".join(f"{column_flag} {each}" for each in words)
        if found["place"]:
            return f"with {flags[found['place']]}"
        return (
            flags[found["subject"]] if found["subject"] else "--last-row" if found["last_row"] else found[0]
        )

    return _PHRASE.sub(reworded, message)


@contextmanager
def naming_columns_with(flag: str) -> Iterator[None]:
    """For the errors of a table whose columns another flag than --column names."""
    try:
        yield
    except (InputError, ServiceError) as error:
        error.args = (in_flags(str(error), flag),)
        raise
