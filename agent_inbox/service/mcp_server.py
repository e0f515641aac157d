"""The MCP server. Each session runs one, on its standard streams."""

import threading
from functools import partial
from typing import Any

import anyio
import anyio.to_thread
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from agent_inbox import __version__
from agent_inbox.integration import tools
from agent_inbox.integration.commands import INTEGRATION_NAME
from agent_inbox.providers import PROVIDERS, find_roots
from agent_inbox.service.caller import find_caller_card_id
from agent_inbox.settings import load_settings


async def _list_tools(_context: Any, _params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_build_mcp_tool(tool) for tool in tools.TOOLS.values()])


def _build_mcp_tool(tool: type[tools.InboxTool]) -> types.Tool:
    definition = tools.build_tool_definition(tool)
    tool_annotations = types.ToolAnnotations(
        read_only_hint=tool.is_read_only, destructive_hint=False, open_world_hint=False
    )
    return types.Tool(
        name=tool.name,
        description=definition["description"],
        input_schema=definition["parameters"],
        annotations=tool_annotations,
    )


async def _call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    # Codex passes the id of the root thread here, also for a sub-agent's call.
    session_id = (context.meta or {}).get("sessionId")
    find_card_id = partial(find_caller_card_id, session_id=session_id if isinstance(session_id, str) else None)
    result = await anyio.to_thread.run_sync(tools.call_tool, params.name, params.arguments or {}, "mcp", find_card_id)
    return types.CallToolResult(content=[types.TextContent(type="text", text=result.text)], is_error=result.is_error)


async def _serve_stdio() -> None:
    server: Server[Any] = Server(
        INTEGRATION_NAME,
        version=__version__,
        instructions=tools.INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
    )
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


def run_mcp_server() -> None:
    for provider in PROVIDERS:
        if task := provider.get_mcp_task():
            arguments = [lambda: find_roots(load_settings().discovery)]
            threading.Thread(target=task, args=arguments, name=provider.name, daemon=True).start()
    anyio.run(_serve_stdio)
