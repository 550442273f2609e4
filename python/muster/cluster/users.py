"""A user's name as the value of the label `muster.sh/user`.

The chart's policies work it out in the same way, in CEL, and refuse any other value.
"""

import re

_WORDS = re.compile("[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?|[^ -~]+")
_KEPT = re.compile("system_sa_[^_]+_|.{31}")
"""The start of a long name. Tenants name ServiceAccounts, so theirs keep the namespace."""
_LONGEST = 63


def user_label(username: str) -> str:
    """`ada@example.com` is `ada_example.com`.

    It is empty for a name that is all punctuation, or where the namespace leaves no room.
    """
    words = _WORDS.findall(username)
    label = "_".join(word if " " <= word[0] <= "~" else word.encode().hex() for word in words)
    if len(label) > _LONGEST:
        label = re.sub("^system_serviceaccount_", "system_sa_", label)
    if len(label) > _LONGEST and (start := _KEPT.match(label)):
        room = _LONGEST - start.end()
        return start[0] + label[-room:] if room > 0 else ""
    return label
