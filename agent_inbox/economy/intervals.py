"""Set operations on time intervals. The returned intervals are sorted and disjoint."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo

Interval = tuple[float, float]


def merge_intervals(intervals: Iterable[Interval]) -> list[Interval]:
    result: list[Interval] = []
    for start, end in sorted(interval for interval in intervals if interval[0] < interval[1]):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def clip_intervals(intervals: Iterable[Interval], start: float, end: float) -> list[Interval]:
    return merge_intervals((max(interval[0], start), min(interval[1], end)) for interval in intervals)


def subtract_intervals(intervals: list[Interval], excluded: list[Interval]) -> list[Interval]:
    """Return `intervals` minus `excluded`. Both must be sorted and disjoint."""
    remainder, first_index = [], 0
    for start, end in intervals:
        while first_index < len(excluded) and excluded[first_index][1] <= start:
            first_index += 1
        index = first_index
        while index < len(excluded) and excluded[index][0] < end:
            remainder.append((start, excluded[index][0]))
            start, index = excluded[index][1], index + 1
        remainder.append((start, end))
    return merge_intervals(remainder)


def sum_durations(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in intervals)


def split_by_day(intervals: Iterable[Interval], zone: tzinfo | None) -> Iterator[tuple[date, float]]:
    """Yield (date, seconds) for each calendar day in `zone` that each interval overlaps."""
    for start, end in intervals:
        day = datetime.fromtimestamp(start, zone).date()
        while start < end:
            midnight = min(datetime.combine(day + timedelta(1), time(), zone).timestamp(), end)
            yield day, midnight - start
            start, day = midnight, day + timedelta(1)
