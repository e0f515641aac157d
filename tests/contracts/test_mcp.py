"""The MCP tools' names, schemas and results."""

import json
from contextlib import closing

from tests.contracts.golden_files import assert_golden, list_key_paths
from tests.contracts.json_lines import McpClient
from tests.support.inbox import list_items, reset_rate_limits


def remove_descriptions(value):
    if isinstance(value, dict):
        return {key: remove_descriptions(child) for key, child in value.items() if key != "description"}
    return value


def test_tool_schemas_arguments_and_results(home):
    common = {"title": "Title", "link": "https://example.com/1"}
    with closing(McpClient(home, [home.command, "mcp"])) as client:
        assert client.initialize_session()["serverInfo"]["name"] == "agent-inbox"
        tools = client.send_request("tools/list")["tools"]
        assert_golden("mcp-tools.json", [json.dumps(list(map(remove_descriptions, tools)), indent=1, sort_keys=True)])

        client.call_tool("notify_human", message="Built", dedupe_key="a", **common)
        question = {"question": "Region?", "choices": ["East"], "allow_reply": False, "expires_in_minutes": 10}
        client.call_tool("ask_human", dedupe_key="b", **question, **common)
        approval = {"action": "Drop", "risk": "Loss", "approve": ["Go"], "choices": ["Hold"], "details": "Why"}
        client.call_tool("request_approval", expires_in_minutes=10, dedupe_key="c", **approval, **common)
        reset_rate_limits(home)
        client.call_tool("set_status", text="Step 1")
        results = [json.loads(client.call_tool("list_inbox"))]
        posted = {item["type"]: item for item in list_items(home)}
        home.run_text("answer", posted["approval"]["id"], "--choice", "Go")
        client.call_tool("withdraw_item", id=posted["question"]["id"])
        results.append(json.loads(client.call_tool("list_inbox")))

    assert_golden("mcp-list-inbox.txt", list_key_paths(results))
    assert posted["update"].items() >= (common | {"body": "Built", "source": "mcp"}).items()
    assert posted["question"].items() >= {"body": "Region?", "choices": ["East"], "takes_text": False}.items()
    expected = {"action": "Drop", "risk": "Loss", "approving_choices": ["Go"], "choices": ["Go", "Hold"], "body": "Why"}
    assert posted["approval"].items() >= expected.items()
    assert home.get_only_card()["status_line"]["text"] == "Step 1"
