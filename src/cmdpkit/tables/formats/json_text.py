"""JSON, without the leniencies that would change a problem in silence."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from cmdpkit import limits
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.common.refusals import shown

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')


def parse_json(data: bytes | str, *, field: str | None = None) -> Any:
    """Refuses a repeated key, of which JSON parsers keep only the last, and deep nesting.

    NaN and Infinity pass: whatever needs a number refuses them, and can name the place.
    """
    limits.check_limit("bytes of JSON", len(data), limits.MAX_JSON_BYTES, field=field)
    try:
        text = data.decode("utf-8-sig") if isinstance(data, bytes) else data
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > limits.MAX_NESTING and _depth(text) > limits.MAX_NESTING:
            raise RecursionError
    except UnicodeDecodeError:
        raise InputError("the JSON is not UTF-8 text: save it with the encoding UTF-8", field=field) from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON at line {error.lineno}, column {error.colno}, before "
            f"{shown(text[error.pos : error.pos + 20])}: {error.msg}. JSON allows no comments, single quotes "
            "or comma after the last item",
            field=field,
        ) from None
    except ValueError as error:
        raise InputError(str(error), field=field) from None
    except RecursionError:
        problem = f"the JSON's nesting is past the limit of {limits.MAX_NESTING} levels"
        raise LimitError(problem, field=field) from None
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {shown(key)} appears twice in one JSON object")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _depth(valid_json: str) -> int:
    syntax = np.frombuffer(_STRING.sub(b"", valid_json.encode(errors="replace")), np.uint8)
    brackets = syntax[np.isin(syntax, list(b"[]{}"))]
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))
