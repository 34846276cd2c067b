"""The dashboard's pages and files. They hold no data: the browser asks the public API for all of it."""

import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, get_args

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from fastapi.templating import Jinja2Templates

from cmdpkit.algorithms import ALGORITHMS
from cmdpkit.results.certificate import Verdict
from cmdpkit.results.http_records import JobState
from cmdpkit.tasks.instance import MIN_EPISODES_FOR_INITIAL
from cmdpkit_app.dashboard import plotly_js

FOLDER = Path(__file__).parent
# Each name is a template, and a folder under static/.
PAGES = {"/": "list", "/new": "start", "/compare": "compare", "/jobs/{job_id}": "job"}

CONTENT_SECURITY_POLICY = "; ".join(
    (
        "default-src 'none'",
        "script-src 'self'",
        f"style-src 'self' {plotly_js.EMPTY_STYLES}",
        # plotly.js draws a heat map as a data URL, and saves a chart's picture through a blob.
        "img-src 'self' data: blob:",
        "connect-src 'self'",
        "form-action 'none'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    )
)
HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "same-origin",
    # Checked on every use, so that an upgrade never mixes old modules with new.
    "Cache-Control": "no-cache",
}


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(HEADERS)
        return response


def mount(app: FastAPI) -> None:
    # Windows may map .js to text/plain, which a browser refuses to run as a module.
    mimetypes.add_type("text/javascript", ".js")
    templates = Jinja2Templates(FOLDER / "templates")
    for path, page in PAGES.items():
        app.add_route(path, _page(templates, page), include_in_schema=False)
    app.add_route(plotly_js.PATH, plotly_js.serve, include_in_schema=False)
    app.mount("/static", _Files(directory=FOLDER / "static"))


def _page(templates: Jinja2Templates, page: str) -> Callable[[Request], Awaitable[Response]]:
    static = FOLDER / "static"
    # Named up front, the modules arrive together and not one level of imports at a time.
    modules = [
        f"{folder}/{file.name}" for folder in (page, "common") for file in (static / folder).glob("*.js")
    ]

    async def show(request: Request) -> Response:
        context = {
            "page": page,
            "root": request.scope.get("root_path", ""),
            "modules": modules,
            "plotly": plotly_js.bundle(),
            "has_credentials": _may_be_signed_in(request),
            "filters": {"state": get_args(JobState), "verdict": get_args(Verdict), "algorithm": ALGORITHMS},
            "fewest_episodes": MIN_EPISODES_FOR_INITIAL,
        }
        return templates.TemplateResponse(request, f"{page}.html", context, headers=HEADERS)

    return show


def _may_be_signed_in(request: Request) -> bool:
    """A hint that spares a newcomer a refused call. A link from another site arrives without the cookie."""
    headers = request.headers
    return "cookie" in headers or "authorization" in headers or headers.get("sec-fetch-site") == "cross-site"
