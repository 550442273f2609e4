"""The settings in `config.yaml`: their names, defaults and limits, and what to say of a bad one."""

from muster.config.parsing import WHOLE_FILE, Problem, SettingsError, parse_settings, read_settings
from muster.config.pool import ORDINARY, Pool
from muster.config.section import Section
from muster.config.sections import Settings, Shares, Usage
from muster.config.values import Duration, PositiveDuration

__all__ = [
    "ORDINARY",
    "WHOLE_FILE",
    "Duration",
    "Pool",
    "PositiveDuration",
    "Problem",
    "Section",
    "Settings",
    "SettingsError",
    "Shares",
    "Usage",
    "parse_settings",
    "read_settings",
]
