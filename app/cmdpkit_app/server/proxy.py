"""The outermost middleware, which makes a request through a proxy look like any other."""

from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class ProxyMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # Some proxies strip the prefix, and a probe never had it. Starlette's mounts need it.
        if not f"{scope['path']}/".startswith(f"{scope.get('root_path', '')}/"):
            scope["path"] = scope.get("root_path", "") + scope["path"]

        async def send_relative(message: Message) -> None:
            # A redirect that adds or drops a slash would name the scheme and port behind the proxy.
            if message["type"] == "http.response.start" and message["status"] == 307:
                headers = MutableHeaders(scope=message)
                target = urlsplit(headers["location"])
                path = "/" + target.path.lstrip("/\\")
                headers["location"] = f"{path}?{target.query}" if target.query else path
            await send(message)

        return await self.app(scope, receive, send_relative)
