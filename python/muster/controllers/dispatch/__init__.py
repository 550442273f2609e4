"""A manager's side of running each of its jobs on one of several worker clusters.

    offer: a suspended copy on every worker --> choose the first that is reserved, and store that
    on the job --> start that copy, delete the others --> copy its status back

A copy cannot start until it is told to, and it is told only if the stored choice names its worker.
The choice is withdrawn only once that copy is gone or can no longer start, or its worker is lost.
All else follows from the objects as they are, so a new leader needs nothing from the last.
"""

from muster.controllers.dispatch.dispatcher import Dispatch

__all__ = ["Dispatch"]
