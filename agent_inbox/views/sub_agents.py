"""Rendering the tree of a session's sub-agents."""

from collections.abc import Sequence

from agent_inbox.model.details import SubAgent
from agent_inbox.views import formatting
from agent_inbox.views.lines import Line, Span, render_table

_MAX_TABLE_WIDTH = 100
_MIN_WIDTH_FOR_MODEL = 72
_MAX_INDENT_DEPTH = 6
_STATE_SPANS = {
    "working": ("working", "working"),
    "finished": ("finished", "review"),
    "interrupted": ("interrupted", "failure"),
    "failed": ("failed", "failure"),
    "cut off": ("unfinished", "failure"),
}


def format_agent_state(agent: SubAgent) -> Span:
    return _STATE_SPANS.get(agent.state, (agent.state, "muted"))


def format_agent_cost(agent: SubAgent) -> str:
    return formatting.format_usage_cost(agent.usage) if agent.usage else formatting.UNKNOWN_VALUE


def list_descendants(agents: Sequence[SubAgent], agent_id: str | None) -> Sequence[SubAgent]:
    """Return the sub-agents below `agent_id` in the tree `agents`, or all of them if it is None."""
    if agent_id is None:
        return agents
    start = next((index for index, agent in enumerate(agents) if agent.id == agent_id), len(agents))
    stop = next((index for index in range(start + 1, len(agents)) if agents[index].depth <= agents[start].depth), None)
    return agents[start + 1 : stop]


def render_agent_table(agents: Sequence[SubAgent], width: int) -> list[Line]:
    """Return a header line, then one line for each of `agents`."""
    min_depth, has_model = min(agent.depth for agent in agents), width >= _MIN_WIDTH_FOR_MODEL
    rows = [
        [
            (_format_branch(agent.depth - min_depth) + agent.label, ""),
            format_agent_state(agent),
            *([(agent.model or formatting.UNKNOWN_VALUE, "muted")] if has_model else []),
            (format_agent_cost(agent), ""),
        ]
        for agent in agents
    ]
    header = ("Name", "State", *(["Model"] if has_model else []), "Cost")
    return render_table(header, rows, min(width, _MAX_TABLE_WIDTH), text_column_count=len(header) - 1)


def _format_branch(depth: int) -> str:
    return "  " * (min(depth, _MAX_INDENT_DEPTH) - 1) + "└ " if depth else ""
