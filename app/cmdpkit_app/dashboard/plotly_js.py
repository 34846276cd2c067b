"""plotly.js, served from the plotly wheel under a strict Content-Security-Policy."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import Request
from fastapi.responses import FileResponse

PATH = "/static/plotly.min.js"
# plotly.js adds empty style elements and attributes, and fills them through the object model, which the
# policy leaves alone. This admits the empty string, and no other inline style.
EMPTY_STYLES = "'unsafe-hashes' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"


@dataclass(frozen=True)
class Bundle:
    file: Path
    url: str
    """It names the version, so that a browser can keep the file, and its compiled code, for good."""
    unused_stylesheets: list[str]
    """The ids of inline styles for maps. plotly.js leaves one out if the page has an element with its id."""


@cache
def bundle() -> Bundle:
    wheel = distribution("plotly")
    file = Path(str(wheel.locate_file("plotly/package_data/plotly.min.js")))
    ids = re.findall(r'getElementById\("([0-9a-f]{64})"\)', file.read_text("utf-8"))
    return Bundle(file, f"{PATH}?version={wheel.version}", ids)


async def serve(request: Request) -> FileResponse:
    return FileResponse(bundle().file, headers={"Cache-Control": "public, max-age=31536000, immutable"})
