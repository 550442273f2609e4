"""The former name of `muster.objects.pods`."""

from muster.objects.pods import *  # noqa: F403
