"""The stored format of a flatness or oxygen bundle."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat

BUNDLE_KIND = "plant-table"
NETWORK = "model"  # model.onnx maps (rows, columns) to (rows, targets), as doubles in the user's units

ModelKind = Literal["flatness", "oxygen"]


class TableDetails(BaseModel):
    """The schema of `details` in manifest.json.

    The field names, with those of the nested classes, are the file's keys: renaming one breaks stored bundles.
    Lists of statistics have an entry for each of InputLayout's columns.
    """

    class Gauge(BaseModel, extra="forbid"):
        """The flatness gauge that the model was trained on. `FlatnessGauge` explains the values."""

        positions: list[float] = Field(min_length=2)
        positive: Literal["long", "tight"] = "long"
        flat_below: float = 1.0

    class Sizes(BaseModel):
        """The absolute values of each input in training. Zeros are left out, being the same in any unit."""

        least: list[float]  # 0 for an input that takes both signs, which may be as small as it likes
        median_decades: list[float]  # of log10 of the absolute value
        std_decades: list[float]
        odd_sigmas: list[float]  # a residual, given the other inputs, that no training row came near

    kind: ModelKind
    method: str
    inputs: list[str]  # those in `categories` come last
    categories: dict[str, list[str]] = {}  # by input
    targets: list[str]
    units: dict[str, str]  # by column, where the training table stated one
    labels: list[str]  # id and time columns, which predictions carry along
    unskilled_targets: list[str]
    gauge: Gauge | None  # None unless the model was trained on channels
    mean: list[float]  # in the user's units
    scale: list[float]  # the standard deviation; 0.5 for a column of 0 and 1, and 1 for a constant one
    precision: list[list[float]]  # the inverse covariance of the standardised inputs
    sizes: Sizes | None = None  # version 0.1.0 did not store these
    half_widths: list[PositiveFloat] | None = None  # of each target's interval; not in version 0.1.0 either
