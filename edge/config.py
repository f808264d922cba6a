"""What the sections of the configuration file share. Each part of `edge` declares its own section."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """An unknown key is refused, so that a misspelt one cannot leave a default in force."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    if "\0" in str(path):
        raise ValueError("holds a zero byte, which no path can")
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} names no home folder that exists; write the path in full") from None


ConfigPath = Annotated[Path, AfterValidator(_beside_the_file)]  # counts from the file's folder, not the service's
