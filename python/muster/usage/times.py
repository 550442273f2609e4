"""Times are milliseconds since the Unix epoch, and a day is a number of whole UTC days since."""

import time
from datetime import UTC, date, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def millis(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def stamp(ms: int, timespec: str = "seconds") -> str:
    return (_EPOCH + ms * _MILLISECOND).isoformat(timespec=timespec).replace("+00:00", "Z")


def date_of(day: int) -> date:
    return _EPOCH.date() + timedelta(days=day)


def day_of(when: date) -> int:
    return (when - _EPOCH.date()).days
