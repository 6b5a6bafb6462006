"""The base class and field types of recipe sections."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, lt=1)]
Percentage = Annotated[str, Field(pattern=r"^(100|\d\d?)%$")]
# torch accepts seeds of up to 64 bits.
Seed = Annotated[int, Field(ge=0, lt=2**64)]


class Settings(BaseModel):
    """An immutable section. A field's alias, where it has one, is its key in files and overrides."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)
