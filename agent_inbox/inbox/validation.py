"""Building and validating an `ItemContent` from a caller's arguments. Each error states the correction."""

from collections.abc import Sequence

from agent_inbox.errors import InboxError
from agent_inbox.model.item import DEFAULT_APPROVAL_CHOICES, ItemContent, ItemType
from agent_inbox.text import is_https_url, replace_surrogates, sanitize_text, truncate_line

MAX_TITLE_LENGTH = 140
MAX_BODY_BYTES = 2048
MAX_CHOICE_LENGTH = 24
MAX_CHOICES = 3
MAX_LINK_BYTES = 1024
MAX_STATUS_LENGTH = 280
MIN_LIFETIME_SECONDS = 5 * 60
MAX_LIFETIME_SECONDS = 7 * 86_400
_MAX_DEDUPE_KEY_LENGTH = 200


class UnstatedApprovalError(InboxError):
    """An approval has custom labels, and none is marked as approving. Each interface adds its own correction."""


def build_update(text: str, title: str | None, link: str | None, item_type: ItemType = ItemType.UPDATE) -> ItemContent:
    return _validate_content(
        ItemContent(
            type=item_type, title=_build_title(title, text), body=_require_text("text", text), link=link or None
        )
    )


def build_question(
    text: str, choices: Sequence[str], takes_text: bool, title: str | None, link: str | None
) -> ItemContent:
    if not choices and not takes_text:
        raise InboxError("the question accepts no answer: give choices, or allow a reply")
    return _validate_content(
        ItemContent(
            type=ItemType.QUESTION,
            title=_build_title(title, text),
            body=_require_text("question", text),
            choices=_normalize_choices(choices),
            takes_text=takes_text,
            link=link or None,
        )
    )


def build_approval(
    *,
    approving_choices: Sequence[str],
    choices: Sequence[str],
    body: str,
    action: str | None,
    risk: str | None,
    title: str | None,
    link: str | None,
) -> ItemContent:
    """Build an approval. `choices` may repeat `approving_choices`; its other labels refuse."""
    if choices and not approving_choices:
        raise UnstatedApprovalError("an approval with its own labels must state which of them approve")
    approving = _normalize_choices(approving_choices) or DEFAULT_APPROVAL_CHOICES[:1]
    refusing = (
        tuple(label for label in _normalize_choices(choices) if label not in approving) or DEFAULT_APPROVAL_CHOICES[1:]
    )
    if len(approving) + len(refusing) > MAX_CHOICES:
        raise InboxError(f"an approval takes at most {MAX_CHOICES} choices, including at least one that refuses")
    summary = body if body.strip() else action or ""
    return _validate_content(
        ItemContent(
            type=ItemType.APPROVAL,
            title=_build_title(title, _require_text("text" if action is None else "action", summary)),
            body=body,
            choices=_normalize_choices((*approving, *refusing)),
            approving_choices=approving,
            action=None if action is None else _require_text("action", action),
            risk=None if risk is None else _require_text("risk", risk),
            link=link or None,
        )
    )


def validate_lifetime(seconds: float) -> None:
    if not MIN_LIFETIME_SECONDS <= seconds <= MAX_LIFETIME_SECONDS:
        raise InboxError(f"the expiry is {seconds / 60:g} minutes; it must be from 5 minutes to 7 days (10080 minutes)")


def validate_dedupe_key(key: str | None) -> str | None:
    return validate_length("dedupe key", replace_surrogates(key), _MAX_DEDUPE_KEY_LENGTH) if key else None


def validate_length(name: str, text: str, max_length: int) -> str:
    if len(text) > max_length:
        raise InboxError(f"the {name} has {len(text):,} characters; shorten it to {max_length}")
    return text


def truncate_bytes(text: str, max_bytes: int = MAX_BODY_BYTES) -> str:
    """Truncate `text` to `max_bytes` of UTF-8. This is for generated text, which must not be rejected."""
    encoded = text.encode(errors="replace")
    return text if len(encoded) <= max_bytes else encoded[: max_bytes - 3].decode(errors="ignore") + "…"


def _require_text(name: str, text: str) -> str:
    if not text.strip():
        raise InboxError(f"the {name} is empty")
    return text


def _build_title(title: str | None, text: str) -> str:
    if title and title.strip():
        return validate_length("title", " ".join(title.split()), MAX_TITLE_LENGTH)
    return truncate_line(text.strip().partition("\n")[0], MAX_TITLE_LENGTH)


def _normalize_choices(choices: Sequence[str]) -> tuple[str, ...]:
    if len(choices) > MAX_CHOICES:
        raise InboxError(f"there are {len(choices)} choices; give at most {MAX_CHOICES}")
    # Labels are compared as they are stored and shown, where different invalid characters become the same one.
    labels = [" ".join(replace_surrogates(_require_text("label of a choice", choice)).split()) for choice in choices]
    if len({sanitize_text(label).casefold() for label in labels}) < len(labels):
        raise InboxError("two choices have the same label; make them differ")
    return tuple(validate_length(f"choice `{truncate_line(label, 30)}`", label, MAX_CHOICE_LENGTH) for label in labels)


def _validate_content(content: ItemContent) -> ItemContent:
    content = replace_surrogates(content)
    limited_fields = {"body": content.body, "action": content.action, "risk": content.risk, "link": content.link}
    for name, text in limited_fields.items():
        size, max_bytes = len((text or "").encode()), MAX_LINK_BYTES if name == "link" else MAX_BODY_BYTES
        if size > max_bytes:
            raise InboxError(f"the {name} has {size:,} bytes; shorten it to {max_bytes:,} ({max_bytes // 1024} KB)")
    if content.link and not is_https_url(content.link):
        raise InboxError("the link must be an https:// URL with no spaces")
    return content
