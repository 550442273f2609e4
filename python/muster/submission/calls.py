"""Has moved."""

from muster.answers.calls import body_of, call, delete

__all__ = ["body_of", "call", "delete"]
