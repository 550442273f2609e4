"""The former name of `muster.objects.amounts`."""

from muster.objects.amounts import *  # noqa: F403
