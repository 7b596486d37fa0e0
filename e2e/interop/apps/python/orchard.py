"""A Litestar app, with its defaults."""

from litestar import Litestar, get, post


@get("/trees", summary="List the trees in the orchard")
async def list_trees() -> list[str]:
    return ["Bramley"]


@post("/harvests", summary="Record the harvest of a tree")
async def record_harvest() -> None:
    return None


app = Litestar([list_trees, record_harvest])
