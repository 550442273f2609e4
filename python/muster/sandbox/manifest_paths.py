"""The former name of `muster.inputs.manifest_paths`."""

from muster.inputs.manifest_paths import *  # noqa: F403
