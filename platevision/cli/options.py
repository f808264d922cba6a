"""Options that several commands share."""

from typing import Annotated

import typer

Encoding = Annotated[str, typer.Option(help="The text encoding of input tables, such as cp1252, gbk or utf-16.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed and input give the same result.")]
