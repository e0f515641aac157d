"""The state of a session, and the band of its card."""

from enum import StrEnum


class SessionState(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    IDLE = "idle"
    ENDED = "ended"
    UNKNOWN = "unknown"

    @property
    def is_possibly_working(self) -> bool:
        return self in (SessionState.WORKING, SessionState.UNKNOWN)


class Band(StrEnum):
    NEEDS_YOU = "needs_you"
    REVIEW = "review"
    WORKING = "working"
    RECENT = "recent"
