"""The format of `runs.json`. This module is slow to import, so it is loaded only when a feed exists."""

import json
import os
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic.alias_generators import to_camel

from agent_inbox.errors import InboxError
from agent_inbox.model.feed_run import Run, RunStage
from agent_inbox.model.states import Band
from agent_inbox.model.work import FileChange
from agent_inbox.text import is_https_url, is_within_directory, truncate_line

MAX_RUNS = 200
_BANDS_BY_STATUS = {"attention": Band.NEEDS_YOU, "review": Band.REVIEW, "running": Band.WORKING, "recent": Band.RECENT}


def _validate_https_url(url: str) -> str:
    if not is_https_url(url):
        raise ValueError("must be an https link")
    return url


def _parse_timestamp(value: object) -> datetime:
    try:
        timestamp = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
    except ValueError:
        raise ValueError("must be an ISO 8601 time, such as 2027-01-04T09:30:00Z") from None
    if not 1971 <= timestamp.year < 9000:
        raise ValueError("must be a time after 1970")
    return timestamp


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Amount = Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False), BeforeValidator(_reject_boolean)]
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_reject_boolean)]
NonBlankString = Annotated[str, Field(pattern=r"\S")]
Timestamp = Annotated[datetime, BeforeValidator(_parse_timestamp)]


class FeedModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class FeedFile(FeedModel):
    path: NonBlankString = Field(description="A path inside the workspace")
    additions: Count | None = None
    deletions: Count | None = None


class FeedStage(FeedModel):
    stage: str
    minutes: Amount | None = None
    message: str | None = None


class FeedRun(FeedModel):
    id: NonBlankString = Field(max_length=200, description="Unique within this feed")
    provider: NonBlankString = Field(max_length=40, description="An agent's name, or any short label")
    title: NonBlankString
    status: Literal["attention", "review", "running", "recent"]
    summary: str | None = Field(None, description="With status attention: what the run asks")
    stage: str | None = None
    tests: str | None = Field(None, description="Such as running, passed or failed")
    test_summary: str | None = None
    action_label: str | None = Field(None, description="The name of the answer action")
    tags: list[str] | None = None
    session_url: Annotated[str, AfterValidator(_validate_https_url)] | None = Field(None, description="An https link")
    started_at: Timestamp | None = Field(None, description="The run's spend counts on this day")
    updated_at: Timestamp | None = None
    elapsed_minutes: Amount | None = None
    attention_minutes: Amount | None = None
    saved_minutes: Amount | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    tool_calls: Count | None = None
    cost: Amount | None = Field(None, description="USD so far")
    input_cost: Amount | None = None
    output_cost: Amount | None = None
    tool_cost: Amount | None = None
    progress: Annotated[float, Field(ge=0, le=100), BeforeValidator(_reject_boolean)] | None = None
    failed: bool | None = None
    files: list[FeedFile] | None = None
    trace: list[FeedStage] | None = None
    history: Annotated[list[Amount], Field(max_length=24)] | None = Field(
        None, description="Token counts for the hour that ends at updatedAt, oldest first"
    )
    native_session_id: str | None = Field(None, description="The agent's own id for this session")

    @field_validator("status", mode="before")
    @classmethod
    def _normalize_status(cls, status: object) -> object:
        return status.strip().lower() if isinstance(status, str) else status


class Feed(FeedModel):
    """Runs that Agent Inbox shows on its board."""

    model_config = ConfigDict(title="Agent Inbox workspace feed")

    version: Literal[1]
    runs: list[FeedRun] = Field(max_length=MAX_RUNS)


def build_json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Feed.model_json_schema()}


def parse_feed(data: bytes, workspace: str) -> tuple[Run, ...]:
    """Return the runs in `data`. An `InboxError` names the invalid field; the caller adds the file's path."""
    try:
        # A lone surrogate can be neither validated nor stored.
        feed = Feed.model_validate(
            json.loads(json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace"))
        )
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        field_path = "".join(
            f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in first_error["loc"]
        ).lstrip(".")
        reason = (
            "must be an object"
            if first_error["type"] == "model_type"
            else first_error["msg"].removeprefix("Value error, ")
        )
        reason = "must not be empty" if first_error["type"] == "string_pattern_mismatch" else reason
        raise InboxError(f"{field_path or 'the top level'}: {reason}") from error
    except UnicodeDecodeError as error:
        raise InboxError("not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise InboxError("nested too deeply") from error
    except ValueError as error:
        raise InboxError(f"not valid JSON: {error}") from error
    run_ids: set[str] = set()
    for index, run in enumerate(feed.runs):
        if run.id in run_ids:
            raise InboxError(f"runs[{index}].id: `{truncate_line(run.id, 40)}` is used twice")
        run_ids.add(run.id)
        for file_index, file in enumerate(run.files or ()):
            if "\0" in file.path or not is_within_directory(
                os.path.realpath(os.path.join(workspace, file.path)), workspace
            ):
                raise InboxError(f"runs[{index}].files[{file_index}].path: must be inside the workspace")
    return tuple(_convert_run(run, workspace) for run in feed.runs)


def _convert_run(run: FeedRun, workspace: str) -> Run:
    fields = run.model_dump()
    component_costs = [cost for cost in (run.input_cost, run.output_cost, run.tool_cost) if cost is not None]
    converted_fields = {
        "workspace": workspace,
        "band": _BANDS_BY_STATUS[fields.pop("status")],
        "url": fields.pop("session_url"),
        "tags": tuple(fields["tags"] or ()),
        "started_at": run.started_at and run.started_at.timestamp(),
        "updated_at": run.updated_at and run.updated_at.timestamp(),
        "cost": sum(component_costs) if run.cost is None and component_costs else run.cost,
        "failed": bool(run.failed),
        "files": tuple(FileChange(*file.values()) for file in fields["files"] or ()),
        "trace": tuple(RunStage(*stage.values()) for stage in fields["trace"] or ()),
        "history": tuple(map(round, run.history or ())),
    }
    return Run(**fields | converted_fields)
