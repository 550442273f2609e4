"""The former name of `muster.objects.manifests`."""

from muster.objects.manifests import *  # noqa: F403
