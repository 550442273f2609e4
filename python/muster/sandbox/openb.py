"""The former name of `muster.inputs.openb`."""

from muster.inputs.openb import *  # noqa: F403
