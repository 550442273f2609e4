"""Runs the real engine against a virtual cluster, on a clock that jumps.

The cluster's kubelet judges the engine, so it shares no code with it.
"""


class SimulationError(Exception):
    """The engine did what a real cluster would not bear. The message is written for the user."""
