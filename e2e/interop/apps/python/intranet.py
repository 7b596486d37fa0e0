"""A FastAPI app that shows its OpenAPI file only to clients with a private address."""

from collections.abc import Awaitable, Callable
from ipaddress import ip_address

from fastapi import FastAPI, Request, Response

app = FastAPI(title="Payroll")


@app.middleware("http")
async def admit_insiders(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    # Uvicorn takes the client's address from X-Forwarded-For.
    if request.client is None or ip_address(request.client.host).is_global:
        return Response(status_code=403)
    return await call_next(request)
