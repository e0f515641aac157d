"""Rendering the steps of a transcript."""

from collections.abc import Iterator, Sequence

from agent_inbox.model.details import StepKind, SubAgent, TranscriptStep
from agent_inbox.text import truncate_line
from agent_inbox.views import formatting
from agent_inbox.views.diffs import render_complete_diff
from agent_inbox.views.lines import (
    BLANK,
    Line,
    Span,
    measure_width,
    render_heading,
    render_verbatim,
    truncate_spans,
    wrap_spans,
    wrap_text,
)
from agent_inbox.views.markdown import render_markdown
from agent_inbox.views.review import format_relative_path
from agent_inbox.views.sub_agents import format_agent_cost, format_agent_state

_INDENT: Span = ("  ", "")
_MIN_WIDTH_FOR_LINK_LABEL = 50


def render_step(
    step: TranscriptStep,
    width: int,
    now: float,
    *,
    is_expanded: bool,
    directory: str | None = None,
    is_sub_agent: bool = False,
) -> Iterator[Line]:
    """A path within `directory` is shown relative to it."""
    if step.kind is StepKind.CALL:
        yield from _render_call(step, directory, width, is_expanded)
    elif step.kind is StepKind.PROMPT:
        # A sub-agent's prompts come from its parent, or are inherited from the user.
        author = "Prompt" if is_sub_agent else "You"
        time_label = formatting.format_timestamp(step.timestamp, now) if step.timestamp else None
        yield from (BLANK, render_heading(formatting.join_fields(author, time_label), width, "bold working"))
        yield from wrap_text(step.text.strip(), width, "bold")
    elif step.kind is StepKind.REPLY:
        yield from (BLANK, *render_markdown(step.text, width))
    else:
        yield from (
            BLANK,
            *wrap_text(step.text.strip(), width, "failure" if step.kind is StepKind.FAILURE else "muted"),
        )


def _render_call(step: TranscriptStep, directory: str | None, width: int, is_expanded: bool) -> Iterator[Line]:
    icon = ("× ", "failure") if step.failed else ("… ", "working") if step.output is None else ("", "")
    is_path = step.text.startswith("/") and " " not in step.text and step.text.isprintable()
    subject = format_relative_path(step.text, directory) if is_path else step.text
    spans = [
        ("▾ " if is_expanded else "▸ ", "muted"),
        icon,
        (f"{step.tool} ", "accent"),
        (truncate_line(subject), "" if is_expanded else "muted"),
    ]
    yield truncate_spans(spans, width)
    if not is_expanded:
        return
    lines = list[Line]()
    if measure_width(spans) > width or truncate_line(subject) != subject:
        lines += render_verbatim(step.text, width - 2)
    if (output := (step.output or "").rstrip()).startswith("@@"):
        lines += render_complete_diff(output, width - 2, step.text)
    else:
        lines += wrap_text("No result yet" if step.output is None else output or "No output", width - 2, "muted")
    yield from ((_INDENT, *line) for line in lines)


def render_agent_link(agent: SubAgent, width: int) -> Line:
    """Return the row, below a call, that opens the sub-agent which the call started."""
    prefix = [("  └ ", "faint"), ("Sub-agent " if width >= _MIN_WIDTH_FOR_LINK_LABEL else "", "muted")]
    return _join_agent_spans([*prefix, (agent.label, "bold")], agent, (" →", "key"), width)


def render_agent_footer(agent: SubAgent, width: int) -> Line:
    """Return the row that names the sub-agent at the end of its transcript."""
    return _join_agent_spans([("┗ ", "accent"), (f"Sub-agent: {agent.label}", "bold accent")], agent, ("", ""), width)


def _join_agent_spans(name_spans: Sequence[Span], agent: SubAgent, last_span: Span, width: int) -> Line:
    """Append the state of `agent` and `last_span` to `name_spans`, which are truncated first."""
    suffix = [(" · ", "muted"), format_agent_state(agent), last_span]
    return truncate_spans((*truncate_spans(name_spans, width - measure_width(suffix)), *suffix), width)


def render_agent_heading(agent: SubAgent, width: int) -> Iterator[Line]:
    yield render_heading(f"Sub-agent: {agent.label}", width, "bold accent")
    facts = formatting.join_fields(agent.model, format_agent_cost(agent) if agent.usage else None)
    yield from wrap_spans([format_agent_state(agent), (facts and f" · {facts}", "muted")], width)


def render_agent_transcript(
    agent: SubAgent, steps: Sequence[TranscriptStep], has_more: bool, directory: str | None, width: int, now: float
) -> Iterator[Line]:
    """Yield the last `steps` of a sub-agent, for command output."""
    yield from render_agent_heading(agent, width)
    yield from wrap_text("Earlier steps are not shown; raise --steps.", width, "muted") if has_more else ()
    for step in steps:
        yield from render_step(step, width, now, is_expanded=True, directory=directory, is_sub_agent=True)


def is_step_match(step: TranscriptStep, query: str) -> bool:
    return query.casefold() in f"{step.text}\n{step.output or ''}".casefold()
