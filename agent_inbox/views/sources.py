"""Rendering the scanned directories, hosts, integrations and read diagnostics."""

from collections.abc import Iterator

from agent_inbox.model.snapshot import Snapshot
from agent_inbox.text import abbreviate_path, format_count
from agent_inbox.views import formatting
from agent_inbox.views.lines import BLANK, Line, render_field, render_heading, wrap_text


def render_source_paths(snapshot: Snapshot, width: int) -> Iterator[Line]:
    for source in snapshot.sources:
        content = "found" if source.provider == "feed" else format_count(source.file_count, "file")
        origin = None if source.origin in ("default", "workspace") else f"from {source.origin}"
        text = formatting.join_fields(abbreviate_path(source.path), content if source.exists else "not found", origin)
        yield from render_field(source.provider, text, width, "" if source.exists else "muted", label_width=8)
    if all(source.provider == "feed" for source in snapshot.sources):
        yield from wrap_text("Discovery is turned off in the settings, so only feeds are read.", width, "muted")


def render_sources(snapshot: Snapshot, width: int) -> Iterator[Line]:
    yield render_heading("Directories", width)
    yield from render_source_paths(snapshot, width)
    yield from (BLANK, render_heading("Hosts", width)) if snapshot.hosts else ()
    for host in snapshot.hosts:
        yield from render_field(
            host.name,
            host.error or host.incomplete_reason or "connected",
            width,
            "failure" if host.error else "",
            label_width=12,
        )
    yield from (BLANK, render_heading("Integration", width)) if snapshot.integrations else ()
    for integration in snapshot.integrations:
        status = "outdated" if integration.stale else "connected" if integration.connected else "not connected"
        style = "failure" if integration.stale else "" if integration.connected else "muted"
        yield from render_field(
            integration.provider,
            formatting.join_fields(abbreviate_path(integration.path), status),
            width,
            style,
            label_width=8,
        )
    yield from (BLANK, render_heading("Read errors", width))
    if snapshot.incomplete_reason:
        yield from wrap_text(snapshot.incomplete_reason, width, "failure")
    for diagnostic in sorted(snapshot.diagnostics, key=lambda diagnostic: diagnostic.is_harmless):
        # The path is not truncated, so that it can be copied.
        yield from wrap_text(abbreviate_path(diagnostic.path), width)
        style = "muted" if diagnostic.is_harmless else "failure"
        yield from ((("  ", ""), *line) for line in wrap_text(diagnostic.message, width - 2, style))
    if not snapshot.diagnostics and not snapshot.incomplete_reason:
        yield from wrap_text("None", width, "muted")
