"""What all sections of the configuration file share."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """An unknown key is refused, so that a misspelt one cannot leave a default in force."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
