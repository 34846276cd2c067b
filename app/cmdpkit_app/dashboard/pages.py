"""The dashboard's pages and files. They hold no data: the browser asks the public API for all of it."""

import mimetypes
import posixpath
import re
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

FOLDER = Path(__file__).parent
STATIC = FOLDER / "static"
# Each name is a template, and a folder under static/.
PAGES = {
    "/": "list",
    "/new": "start",
    "/compare": "compare",
    "/watch": "watch",
    "/jobs/{id}": "job",
    "/jobs/{id}/report": "report",
    "/jobs/{id}/trial": "trial",
    "/learners/{id}": "learner",
}
FINDINGS = (*get_args(Verdict), "infeasible", "unbounded")

CONTENT_SECURITY_POLICY = "; ".join(
    (
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        # A chart becomes a picture by way of a data URL.
        "img-src 'self' data:",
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
# A stored page would keep its hint of whether anyone was signed in.
PAGE_HEADERS = HEADERS | {"Cache-Control": "no-store"}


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
    app.mount("/static", _Files(directory=STATIC))


def _page(templates: Jinja2Templates, page: str) -> Callable[[Request], Awaitable[Response]]:
    # Named up front, the modules arrive together and not one level of imports at a time.
    modules = _with_imports("main.js", f"{page}/page.js")
    # A folder of modules that needs styles of its own has a sheet of the same name.
    folders = {module.partition("/")[0] for module in modules}
    own = sorted(sheet.stem for sheet in (STATIC / "styles").iterdir() if sheet.stem in folders - {page})
    names = ["base", "parts", "forms", *own, page]
    sheets = [f"styles/{name}.css" for name in names if (STATIC / f"styles/{name}.css").exists()]

    async def show(request: Request) -> Response:
        context = {
            "page": page,
            "root": request.scope.get("root_path", ""),
            "modules": modules,
            "sheets": sheets,
            "id": request.path_params.get("id", ""),
            "has_credentials": _may_be_signed_in(request),
            "filters": {"state": get_args(JobState), "verdict": FINDINGS, "algorithm": ALGORITHMS},
            "fewest_episodes": MIN_EPISODES_FOR_INITIAL,
        }
        return templates.TemplateResponse(request, f"{page}.html", context, headers=PAGE_HEADERS)

    return show


def _with_imports(*first: str) -> list[str]:
    modules = list(first)
    for module in modules:
        for target in re.findall(r'from "([^"]+)";', (STATIC / module).read_text("utf-8")):
            if (name := posixpath.normpath(f"{module}/../{target}")) not in modules:
                modules.append(name)
    return modules


def _may_be_signed_in(request: Request) -> bool:
    """A hint that spares a newcomer a refused call. A link from another site arrives without the cookie."""
    headers = request.headers
    return "cookie" in headers or "authorization" in headers or headers.get("sec-fetch-site") == "cross-site"
