"""Who may ask what. It keeps other sites in the user's browser out, and strangers on the network."""

from collections.abc import Sequence
from hmac import compare_digest
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.types import ASGIApp

from eigenlens.app.responses import refusal

MOST_BYTES = 32 * 2**20
_COOKIE = "eigenlens"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' blob: data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host.strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


class Guard(BaseHTTPMiddleware):
    """See ``create_app`` for the arguments."""

    def __init__(self, app: ASGIApp, token: str | None, names: Sequence[str]) -> None:
        super().__init__(app)
        self.token, self.names = token, {name.lower() for name in names}

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if objection := self._objection(request):
            response = refusal(request, *objection)
        elif self.token and "token" in request.query_params and request.scope["path"] == "/":
            response = RedirectResponse("/", 303)  # so that the token leaves the address bar
            response.set_cookie(_COOKIE, quote(self.token), httponly=True, samesite="lax")
        else:
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def _objection(self, request: Request) -> tuple[int, str] | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        # A stranger can point a name of theirs at this machine, but not an address.
        if not (is_loopback(name) or name in self.names or (self.token and _address(name))):
            return 403, "This is not a name of the server. It can be allowed with --name and a token."
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return 403, "Another site's page cannot use this server."
        if self.token and not self._knows(request, self.token):
            return 401, "Open the address with the token, or send `Authorization: Bearer TOKEN`."
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, f"An upload can have {MOST_BYTES // 2**20} MB at most."
        return None

    @staticmethod
    def _knows(request: Request, token: str) -> bool:
        given = (
            request.query_params.get("token", ""),
            request.headers.get("authorization", "").removeprefix("Bearer "),
            unquote(request.cookies.get(_COOKIE, "")),
        )
        return any(compare_digest(text.encode(errors="replace"), token.encode()) for text in given)
