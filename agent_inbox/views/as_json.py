"""The JSON that commands print. Fields may be added, but are never removed or renamed."""

import json
import math
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from agent_inbox.model.answer import Receipt
from agent_inbox.model.ask import Ask, Question
from agent_inbox.model.card import Card, Pane
from agent_inbox.model.details import (
    FileDiff,
    SearchResults,
    SessionDetails,
    SubAgent,
    TestRun,
    TranscriptStep,
    WorkingTree,
    WorkSummary,
)
from agent_inbox.model.feed_run import Run
from agent_inbox.model.item import Item, ItemType
from agent_inbox.model.snapshot import AwayStatus, Snapshot
from agent_inbox.model.usage import Usage
from agent_inbox.model.work import FileChange
from agent_inbox.text import sanitize_text

Json = dict[str, Any]
_CONTROL_ESCAPE_PATTERN = re.compile(r"\\[bfru]")
"""Matches the JSON escape of any control character but a newline or a tab."""
_NON_STRING_SCALAR_TYPES = frozenset({type(None), bool, int, float})


def format_json_document(**fields: object) -> str:
    document = {"version": 1, **fields}
    text = json.dumps(document, allow_nan=False, ensure_ascii=False)
    # Scanning the encoded text is much faster than visiting each value.
    if not text.isprintable() or _CONTROL_ESCAPE_PATTERN.search(text):
        return json.dumps(_sanitize_value(document), allow_nan=False)
    return text if text.isascii() else json.dumps(document)


def _sanitize_value(value: Any) -> Any:
    """Sanitize every string in `value`, so that a consumer such as `jq -r` never prints an escape sequence."""
    if isinstance(value, dict):
        # Unlike `map_strings`, this makes no call for a value that needs no change, which most values are.
        return {
            key: child
            if type(child) in _NON_STRING_SCALAR_TYPES or (type(child) is str and child.isprintable())
            else _sanitize_value(child)
            for key, child in value.items()
        }
    if isinstance(value, str):
        return sanitize_text(value)
    return list(map(_sanitize_value, value)) if isinstance(value, list | tuple) else value


@lru_cache(8)  # The timestamps of one card are often equal.
def serialize_timestamp(timestamp: float | None) -> str | None:
    try:
        return (
            None
            if timestamp is None
            else datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="milliseconds")
        )
    except OverflowError, ValueError, OSError:
        return None


def round_cost(amount: float | None) -> float | None:
    return None if amount is None else round(amount, 8)


def _serialize_tokens(usage: Usage) -> Json:
    return {
        "input": usage.input,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
        "output": usage.output,
    }


def serialize_usage(usage: Usage) -> Json:
    return _serialize_tokens(usage) | {
        "cost_usd": round_cost(usage.cost_usd),
        "unpriced_tokens": usage.unpriced_tokens,
        "agent_recorded_usd": round_cost(usage.recorded_cost),
    }


def _serialize_question(question: Question) -> Json:
    return {
        "text": question.text,
        "options": [{"label": option.label, "description": option.description} for option in question.options],
        "multiple": question.is_multi_select,
        "id": question.id,
        "is_secret": question.is_secret,
    }


def _serialize_ask(ask: Ask) -> Json:
    return {
        "id": ask.versioned_id,
        "kind": ask.kind,
        "text": ask.text,
        "choices": ask.choices,
        "tool": ask.tool,
        "diff": ask.diff,
        "questions": list(map(_serialize_question, ask.questions)),
        "note": ask.note,
        "usage_limit": ask.usage_limit,
        "resets_at": serialize_timestamp(ask.resets_at),
        "rule": ask.rule,
        "blocks": ask.is_blocking,
        "item": ask.item_id,
        "inputs": ask.inputs,
    }


def serialize_receipt(receipt: Receipt) -> Json:
    return {
        "receipt": receipt.status,
        "detail": receipt.detail,
        "text": receipt.answer.display_text,
        "at": serialize_timestamp(receipt.created_at),
    }


def serialize_item(item: Item, card: Card) -> Json:
    content, is_notice = item.content, item == card.notice
    ask = card.session_ask if is_notice else item.ask if item.needs_answer else None
    return {
        "id": item.id,
        "type": content.type,
        "title": content.title,
        "body": content.body or (card.activity or "" if is_notice else ""),
        "choices": content.choices,
        "takes_text": content.takes_text,
        "link": content.link,
        "action": content.action,
        "risk": content.risk,
        "approving_choices": content.approving_choices,
        "is_secret": content.is_secret,
        "session": card.id,
        "provider": card.provider,
        "source": item.source,
        "status": item.status,
        "unread": item.unread,
        "created_at": serialize_timestamp(item.created_at),
        "updated_at": serialize_timestamp(item.updated_at),
        "expires_at": serialize_timestamp(item.expires_at),
        "ask": ask and ask.versioned_id,
        "answer": item.decision and item.decision.answer.display_text,
        "approved": item.is_granted if content.type is ItemType.APPROVAL else None,
        "replies": list(map(serialize_receipt, item.replies)),
    }


def _serialize_file_change(change: FileChange) -> Json:
    return {"path": change.path, "added": change.added, "removed": change.removed}


def _serialize_run(run: Run) -> Json:
    return {
        "id": run.id,
        "workspace": run.workspace,
        "provider": run.provider,
        "title": run.title,
        "band": run.band,
        "summary": run.summary,
        "stage": run.stage,
        "tests": run.tests,
        "test_summary": run.test_summary,
        "action_label": run.action_label,
        "tags": run.tags,
        "url": run.url,
        "started_at": serialize_timestamp(run.started_at),
        "updated_at": serialize_timestamp(run.updated_at),
        "elapsed_minutes": run.elapsed_minutes,
        "attention_minutes": run.attention_minutes,
        "saved_minutes": run.saved_minutes,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "tool_calls": run.tool_calls,
        "cost": run.cost,
        "input_cost": run.input_cost,
        "output_cost": run.output_cost,
        "tool_cost": run.tool_cost,
        "progress": run.progress,
        "failed": run.failed,
        "files": list(map(_serialize_file_change, run.files)),
        "trace": [{"name": stage.name, "minutes": stage.minutes, "message": stage.message} for stage in run.trace],
        "history": run.history,
        "native_session_id": run.native_session_id,
        "changed_at": serialize_timestamp(run.changed_at),
        "stale": run.stale,
    }


def _serialize_card_tokens(card: Card) -> Json | None:
    run = card.run
    if run and (run.input_tokens, run.output_tokens) != (None, None):
        return _serialize_tokens(run.usage) | {"input": run.input_tokens, "output": run.output_tokens}
    return _serialize_tokens(card.usage) if card.usage else None


def _serialize_pane(pane: Pane) -> dict[str, str]:
    return {"socket": pane.socket, "id": pane.id, "name": pane.name}


def serialize_card(card: Card) -> Json:
    findings = "; ".join(f"{evidence.source}: {evidence.finding}" for evidence in card.evidence)
    return {
        "id": card.id,
        "provider": card.provider,
        "session_id": card.session_id,
        "host": card.host,
        "stale_since": serialize_timestamp(card.stale_since),
        "title": card.title,
        "workspace": card.workspace,
        "repository": card.repository,
        "branch": card.branch,
        "state": card.state,
        "band": card.band,
        "evidence": f"{card.reason} ({findings})" if findings else card.reason,
        "since": serialize_timestamp(card.state_started_at),
        "started_at": serialize_timestamp(card.started_at),
        "updated_at": serialize_timestamp(card.updated_at),
        "ask": card.ask and _serialize_ask(card.ask),
        "activity": card.activity,
        "labels": card.labels,
        "unread": card.unread,
        "stopped_unexpectedly": card.stopped_unexpectedly,
        "snoozed": card.snoozed_until is not None,
        "snoozed_until": None if math.isinf(card.snoozed_until or 0) else serialize_timestamp(card.snoozed_until),
        "resumes_at": serialize_timestamp(card.resumes_at),
        "archived": card.archived,
        "model": card.model,
        "context_percent": card.context_percent,
        "tokens": _serialize_card_tokens(card),
        "cost_usd": round_cost(card.cost_usd),
        "unpriced_tokens": card.usage.unpriced_tokens if card.usage and card.is_partly_priced else 0,
        "agent_recorded_usd": round_cost(card.recorded_cost),
        "pid": card.pid,
        "pane": card.pane and _serialize_pane(card.pane),
        "possible_panes": list(map(_serialize_pane, card.possible_panes)),
        "answer": card.primary_receipt and serialize_receipt(card.primary_receipt),
        "answers": list(map(serialize_receipt, card.receipts)),
        "items": [serialize_item(item, card) for item in card.items if item.is_open],
        "unread_items": sum(item.unread for item in card.items),
        "status_line": card.status_line
        and {"text": card.status_line.text, "at": serialize_timestamp(card.status_line.updated_at)},
        "tested": card.test_status,
        "clashes": [{"path": path, "title": title} for path, title in card.file_conflicts],
        "dismissed": card.dismissed,
        "draft": card.draft,
        "route": card.transport_name,
        "no_route": card.no_transport_reason,
        "run": card.run and _serialize_run(card.run),
    }


def _serialize_sub_agent(agent: SubAgent) -> Json:
    return {
        "id": agent.id or None,
        "name": agent.name,
        "depth": agent.depth,
        "state": agent.state,
        "model": agent.model,
        "usage": agent.usage and serialize_usage(agent.usage),
    }


def _serialize_test_run(run: TestRun) -> Json:
    return {
        "command": run.command,
        "outcome": run.status,
        "at": serialize_timestamp(run.timestamp),
        "exit_code": run.exit_code,
        "last_lines": run.output_tail,
    }


def serialize_card_details(card: Card, details: SessionDetails, work: WorkSummary, diffs: Sequence[FileDiff]) -> Json:
    return {
        **serialize_card(card),
        "last_message": details.last_message,
        "agent_version": details.agent_version,
        "turns": details.turn_count,
        "agents": list(map(_serialize_sub_agent, details.sub_agents)),
        "tools": [
            {"name": tool.name, "calls": tool.call_count, "failures": tool.failure_count} for tool in details.tools
        ],
        "files": list(map(_serialize_file_change, details.files)),
        "transcripts": details.transcript_paths,
        "transcript_gone": details.is_transcript_missing,
        "resume_command": details.resume_command,
        "plan": work.plan,
        "todos": [{"text": todo.text, "status": todo.status, "id": todo.id} for todo in work.todos],
        "tested": work.test_status,
        "test_runs": list(map(_serialize_test_run, work.test_runs)),
        "earlier_runs": work.omitted_run_count,
        "sub_agents": len(details.sub_agents),
        "diffs": list(map(_serialize_diff, diffs)),
    }


def _serialize_diff(file_diff: FileDiff) -> Json:
    return {**_serialize_file_change(file_diff.change), "diff": file_diff.diff, "notes": file_diff.notes}


def serialize_working_tree(tree: WorkingTree, sibling_ids: list[str]) -> Json:
    return {
        "problem": tree.error,
        "checkout": tree.checkout,
        "branch": tree.branch,
        "is_worktree": tree.is_worktree,
        "is_cut": tree.is_truncated,
        "changes": [{"change": change, "path": path} for change, path in tree.changes],
        "diffs": list(map(_serialize_diff, tree.diffs)),
        "other_sessions": sibling_ids,
    }


def serialize_transcript(steps: Sequence[TranscriptStep], has_more: bool) -> Json:
    def serialize_step(step: TranscriptStep) -> Json:
        call = {"tool": step.tool, "output": step.output, "failed": step.failed} if step.tool else {}
        return {"kind": step.kind, "text": step.text, "at": serialize_timestamp(step.timestamp), **call}

    return {"steps": list(map(serialize_step, steps)), "more": has_more}


def serialize_search_result(card: Card, results: SearchResults) -> Json:
    hits = [
        {"kind": hit.kind, "snippet": hit.snippet, "at": serialize_timestamp(hit.timestamp)}
        for hit in results.hits.get(card.id, ())
    ]
    return serialize_card(card) | {"hits": hits, "matched_files": results.paths.get(card.id, ())}


def serialize_explanation(card: Card, now: float) -> Json:
    evidence = [
        {
            "source": entry.source,
            "finding": entry.finding,
            "at": serialize_timestamp(entry.timestamp or now),
            "age_seconds": round(max(0, now - (entry.timestamp or now)), 1),
        }
        for entry in card.evidence
    ]
    return {"id": card.id, "state": card.state, "band": card.band, "rule": card.reason, "evidence": evidence}


def serialize_sources(snapshot: Snapshot) -> Json:
    integrations = [
        {
            "provider": integration.provider,
            "path": integration.path,
            "connected": integration.connected,
            "stale": integration.stale,
            "written_at": serialize_timestamp(integration.written_at),
        }
        for integration in snapshot.integrations
    ]
    return {
        "sources": [
            {
                "provider": source.provider,
                "path": source.path,
                "origin": source.origin,
                "found": source.exists,
                "files": source.file_count,
            }
            for source in snapshot.sources
        ],
        "problems": [
            {"path": problem.path, "message": problem.message, "harmless": problem.is_harmless}
            for problem in snapshot.diagnostics
        ],
        "hosts": [
            {"name": host.name, "problem": host.error, "heard_at": serialize_timestamp(host.last_message_at)}
            for host in snapshot.hosts
        ],
        "bridges": integrations,
    }


def serialize_away_state(state: AwayStatus | None) -> Json:
    uncovered = [
        {"id": card.id, "title": card.title, "reason": reason} for card, reason in (state.uncovered if state else ())
    ]
    return {
        "away": state is not None,
        "since": serialize_timestamp(state.started_at if state else None),
        "uncovered": uncovered,
    }
