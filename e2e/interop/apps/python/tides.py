"""An MCP server of the official Python SDK, with its defaults."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("Tide tables", instructions="Knows the tides of the North Sea.", version="1.4.0")


@server.tool()
def high_tide(harbour: str) -> str:
    """Find the next high tide in a harbour.

    The time is the harbour's own.
    """
    return f"High tide in {harbour} is at noon."


@server.tool()
def safe_crossing(causeway: str) -> bool:
    """Tell whether a causeway is safe to cross."""
    return causeway != "Lindisfarne"


app = server.streamable_http_app()
