"""The base class and the field types of the settings' sections."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Section(BaseModel):
    model_config = STRICT


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("it lists a value twice")
    return values


def one_of(names: Collection[str]) -> AfterValidator:
    def known(name: str) -> str:
        if name not in names:
            raise ValueError(f"it should be one of {', '.join(names)}")
        return name

    return AfterValidator(known)


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Distinct = AfterValidator(_distinct)
Share = Annotated[float, Field(gt=0, lt=1)]
