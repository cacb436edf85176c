"""The page can run commands on this machine. Every request passes these checks first."""

import hmac
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from headway.config.settings import Web
from headway.errors import HeadwayError
from headway.store.database import StoreUnavailable

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "Headway",
}
OPEN_ROUTES = ("page", "static", "health")  # These hold no data. Any other route needs the token.


def guard(settings: Web, token: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.name
        if route != "health" and not _is_our_host(request.host, settings):
            return _refusal(403, "This host name is not allowed. Add it to `web.allowed_hosts`.")
        if (origin := request.headers.get("Origin")) and origin.partition("://")[2] != request.host:
            return _refusal(403, "Requests from other sites are refused.")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if route not in OPEN_ROUTES and not hmac.compare_digest(given, f"Bearer {token}".encode()):
            return _refusal(401, "The token is missing or wrong. Open the link that `headway start` printed.")
        try:
            return await handler(request)
        except HeadwayError as error:
            return _refusal(503 if isinstance(error, StoreUnavailable) else 400, str(error))
        except web.HTTPClientError as error:
            return _refusal(error.status, error.text or error.reason)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _is_our_host(header: str, settings: Web) -> bool:
    """Another site can point its own name at this machine. It cannot do that with a bare address."""
    try:
        host = URL(f"http://{header}").host or ""
        if host in ("localhost", settings.host.lower(), *map(str.lower, settings.allowed_hosts)):
            return True
        return ip_address(host).is_loopback or ip_address(settings.host).is_unspecified
    except ValueError:
        return False


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
