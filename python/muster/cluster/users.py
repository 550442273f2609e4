"""A user's name as the value of the label `muster.sh/user`.

The chart's policies work it out in the same way, in CEL, and refuse any other value.
"""

import re

_WORDS = re.compile("[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?|[^ -~]+")


def user_label(username: str) -> str:
    """`ada@example.com` is `ada_example.com`. It is empty for a name that is all punctuation."""
    words = _WORDS.findall(username)
    label = "_".join(word if " " <= word[0] <= "~" else word.encode().hex() for word in words)
    # The start stays, so that no ServiceAccount can be given a name that passes for a person's.
    return label if len(label) <= 63 else label[:31] + label[-32:]
