"""What every mapping in `config.yaml` has in common: camelCase keys, and no unknown ones."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from muster.config.values import hint


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Refuse unknown keys. A key left blank takes its default, as it does in Helm."""
        if not isinstance(given, dict):
            return given
        known = [to_camel(name) for name in cls.model_fields]
        for key in given:
            if key not in known:
                context = {"key": str(key), "hint": hint(str(key), known)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return {key: value for key, value in given.items() if value is not None}
