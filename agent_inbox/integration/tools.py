"""The tools that agents call. A class's fields are its arguments, and its docstring is its description."""

import inspect
import json
import time
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta, Struct

from agent_inbox.errors import InboxError
from agent_inbox.inbox import validation
from agent_inbox.integration.inbox_client import CardIdFinder
from agent_inbox.log import log_exception
from agent_inbox.model.item import Item, ItemType
lazy from agent_inbox.integration.inbox_client import InboxClient, open_inbox_client

# Codex shows only the first 250 characters until the tools are looked up.
INSTRUCTIONS = (
    "The user may not be watching; Agent Inbox reaches them. Use notify_human for a result or problem that they"
    " should see, ask_human for a decision that is theirs, and request_approval before a risky or irreversible step."
    " The last two return at once, and the answer comes later as a message: end your turn or do other work, and never"
    " poll. No answer is never approval. Use set_status to announce finished work that the user can try, never for"
    " routine progress, and withdraw_item for what is moot."
)
_MAX_LISTED_ITEMS = 30
_DEFERRED_ANSWER_MESSAGE = (
    "The answer will arrive as a message, also after a restart. Do not wait or poll: end your turn, or do other work."
)

TitleArgument = Annotated[
    str, Meta(description=f"At most {validation.MAX_TITLE_LENGTH} characters. By default, the first line.")
]
LinkArgument = Annotated[str, Meta(description="An https address for the user to open.")]
DedupeKeyArgument = Annotated[
    str, Meta(description="Posting again with the same key updates the open item instead of adding one.")
]
ExpiryArgument = Annotated[float, Meta(description="From 5 to 10080 (7 days).")]
_BUTTON_LIMIT_TEXT = f"of at most {validation.MAX_CHOICE_LENGTH} characters each"


class InboxTool(Struct, forbid_unknown_fields=True):
    name: ClassVar[str]
    is_read_only: ClassVar[bool] = False

    def run(self, client: InboxClient) -> str:
        raise NotImplementedError


class NotifyHuman(InboxTool):
    """Tell the user something that they should see. It needs no answer, so keep working."""

    name: ClassVar[str] = "notify_human"
    message: Annotated[str, Meta(description="Plain text, at most 2 KB.")]
    title: TitleArgument = ""
    link: LinkArgument = ""
    dedupe_key: DedupeKeyArgument = ""

    def run(self, client: InboxClient) -> str:
        item = client.post_item(validation.build_update(self.message, self.title, self.link), self.dedupe_key)
        return f"{_format_confirmation(item)} Keep working."


class AskHuman(InboxTool):
    """Ask the user a question. It returns at once; the answer arrives later as a message."""

    name: ClassVar[str] = "ask_human"
    question: Annotated[str, Meta(description="Plain text, at most 2 KB, that makes sense without this conversation.")]
    choices: Annotated[
        list[str], Meta(description=f"Up to {validation.MAX_CHOICES} buttons {_BUTTON_LIMIT_TEXT}.")
    ] = []
    allow_reply: Annotated[bool, Meta(description="Whether the user may answer in their own words.")] = True
    title: TitleArgument = ""
    link: LinkArgument = ""
    expires_in_minutes: ExpiryArgument = validation.MAX_LIFETIME_SECONDS // 60
    dedupe_key: DedupeKeyArgument = ""

    def run(self, client: InboxClient) -> str:
        content = validation.build_question(self.question, self.choices, self.allow_reply, self.title, self.link)
        item = client.post_item(content, self.dedupe_key, self.expires_in_minutes * 60)
        return f"{_format_confirmation(item)} {_DEFERRED_ANSWER_MESSAGE}"


class RequestApproval(InboxTool):
    """Ask the user to approve one risky action. It returns at once; do not act until a message says APPROVED.
    You can have one open approval at a time."""

    name: ClassVar[str] = "request_approval"
    action: Annotated[str, Meta(description="Exactly what you would do.")]
    risk: Annotated[str, Meta(description="What could go wrong, and whether it can be undone.")]
    approve: Annotated[
        list[str],
        Meta(description="The labels of the buttons that approve. Required with `choices`. By default, Approve."),
    ] = []
    choices: Annotated[
        list[str],
        Meta(
            description="The other buttons, which refuse. By default, Deny."
            f" Up to 3 buttons in all, {_BUTTON_LIMIT_TEXT}."
        ),
    ] = []
    expires_in_minutes: ExpiryArgument = 60
    details: Annotated[str, Meta(description="Anything else that the user needs to decide.")] = ""
    title: TitleArgument = ""
    link: LinkArgument = ""
    dedupe_key: DedupeKeyArgument = ""

    def run(self, client: InboxClient) -> str:
        try:
            content = validation.build_approval(
                approving_choices=self.approve,
                choices=self.choices,
                body=self.details,
                action=self.action,
                risk=self.risk,
                title=self.title,
                link=self.link,
            )
        except validation.UnstatedApprovalError as error:
            corrections = " or ".join(f'"approve": {json.dumps([label], ensure_ascii=False)}' for label in self.choices)
            raise InboxError(f"{error}; repeat the call and add {corrections}, whichever approves") from error
        item = client.post_item(content, self.dedupe_key, self.expires_in_minutes * 60)
        warning = f"It is not approved yet, and expiry at {_format_timestamp(item.expires_at)} is no approval."
        return f"{_format_confirmation(item)} {warning} {_DEFERRED_ANSWER_MESSAGE}"


class ListInbox(InboxTool):
    """List your own inbox items, with their status and the user's answers."""

    name: ClassVar[str] = "list_inbox"
    is_read_only: ClassVar[bool] = True

    def run(self, client: InboxClient) -> str:
        caller_items = sorted(
            client.list_caller_items(), key=lambda item: (item.content.type.is_job_result, not item.is_open)
        )
        listing = {
            "items": list(map(_serialize_item, caller_items[:_MAX_LISTED_ITEMS])),
            "open_items_of_others": client.count_other_open_items(),
        }
        omitted = (
            {"older_items_left_out": len(caller_items) - _MAX_LISTED_ITEMS} if caller_items[_MAX_LISTED_ITEMS:] else {}
        )
        return json.dumps(listing | omitted, ensure_ascii=False)


class WithdrawItem(InboxTool):
    """Take back one of your own unanswered inbox items."""

    name: ClassVar[str] = "withdraw_item"
    id: str

    def run(self, client: InboxClient) -> str:
        return f"Withdrew {client.withdraw_item(self.id).id}."


class SetStatus(InboxTool):
    """Announce finished work that the user can try, in one line on your card: what is ready, and how to try it.
    Do not use it for routine progress. It raises no alert, and can change once in 30 seconds."""

    name: ClassVar[str] = "set_status"
    text: Annotated[str, Meta(description=f"At most {validation.MAX_STATUS_LENGTH} characters. Empty clears it.")]

    def run(self, client: InboxClient) -> str:
        client.set_status(self.text)
        return "Your status is set." if self.text.strip() else "Your status is cleared."


TOOLS: dict[str, type[InboxTool]] = {
    tool.name: tool for tool in (NotifyHuman, AskHuman, RequestApproval, ListInbox, WithdrawItem, SetStatus)
}


class InboxToolResult(NamedTuple):
    text: str
    is_error: bool


def build_tool_definition(tool: type[InboxTool]) -> dict[str, Any]:
    """Return the definition of `tool` in pi's format. An MCP tool has the same fields."""
    [schema] = msgspec.json.schema_components([tool])[1].values()
    parameters = {key: schema[key] for key in ("type", "properties", "required", "additionalProperties")}
    return {"name": tool.name, "description": " ".join((inspect.getdoc(tool) or "").split()), "parameters": parameters}


def call_tool(name: str, arguments: dict[str, Any], source: str, find_card_id: CardIdFinder) -> InboxToolResult:
    try:
        if name not in TOOLS:
            raise InboxError(f"unknown tool `{name}`")
        # Models pass null for an omitted argument.
        non_null_arguments = {key: value for key, value in arguments.items() if value is not None}
        tool = msgspec.convert(non_null_arguments, TOOLS[name], strict=False)
        with open_inbox_client(source, find_card_id) as client:
            return InboxToolResult("\n".join((tool.run(client), *client.take_notices())), False)
    except (InboxError, msgspec.ValidationError, UnicodeError) as error:
        return InboxToolResult(f"Nothing was done: {error}.", True)
    except Exception as error:
        log_exception("call a tool", error)
        raise


def _format_confirmation(item: Item) -> str:
    return f"{'Updated' if item.updated_at > item.created_at else 'Posted as'} {item.id}."


def _format_timestamp(timestamp: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(timestamp))


def _serialize_item(item: Item) -> dict[str, Any]:
    content = item.content
    fields: dict[str, Any] = {"id": item.id, "type": content.type, "title": content.title, "status": item.status}
    if item.is_open:
        fields |= {"read": not item.unread, "expires_at": _format_timestamp(item.expires_at)}
    if content.type.is_answerable:
        fields["answer"] = item.decision and item.decision.answer.delivered_text
        fields["replies"] = [{"text": reply.answer.delivered_text, "delivery": reply.status} for reply in item.replies]
    if content.type is ItemType.APPROVAL:
        fields["approved"] = item.is_granted
    return fields
