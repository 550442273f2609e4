"""Where the API server keeps a kind."""

from functools import cache


def root_of(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}"


@cache
def plural_of(kind: str) -> str:
    """By the usual rule, which holds for Kubernetes' kinds and Muster's."""
    word = kind.lower()
    if word.endswith("y"):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith("s") else f"{word}s"
