"""Comparing a stored time with the wall clock after that has been set back."""

import os
import time

from msgspec import Struct

# Both count time in suspend. macOS has no CLOCK_BOOTTIME.
_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
# Reading two clocks is not atomic, so smaller differences are noise.
_TOLERANCE_SECONDS = 2


class ClockAnchor(Struct, frozen=True):
    """A point in time, measured by a monotonic clock."""

    host: str
    uptime: float

    def clamp_timestamp(self, timestamp: float) -> float:
        """Return `timestamp`, which was taken no later than this anchor, in terms of the current wall clock.

        The result is unchanged unless the clock has provably been set back.
        """
        current = create_clock_anchor()
        if current.host != self.host:
            min_elapsed = 0.0
        elif current.uptime < self.uptime:
            min_elapsed = current.uptime  # The machine has rebooted since.
        else:
            min_elapsed = current.uptime - self.uptime
        latest = time.time() - min_elapsed
        return latest if timestamp > latest + _TOLERANCE_SECONDS else timestamp


def create_clock_anchor() -> ClockAnchor:
    return ClockAnchor(os.uname().nodename, time.clock_gettime(_UPTIME_CLOCK))
