"""The messages between platevision and the mill. Every link carries these and no others.

Each field is one number, flag, short text or fixed array, so that it maps to a PLC tag or a slot in a telegram.
A binary link sends a choice as its position in its Literal: add new choices at the end. Lengths are hot.

Each message of the handshake is about one `profiled_pass`. The sizing pass's are subclasses of the broadsiding pass's.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from platevision.core.contours import LANES, EndName
from platevision.core.cuts import MOST_ORDERS_A_PLATE, Fit
from platevision.core.outlines import STATIONS
from platevision.core.pieces import Order, Slab
from platevision.core.profiles import CURVE_POINTS, ProfiledPass, ThicknessProfile

MAX_ID_LENGTH = 32
MAX_REASON_LENGTH = 200
MAX_NAMED_VALUES = 500

Mode = Literal["shadow", "advisory", "closed_loop"]
Stand = Literal["roughing", "finishing"]
STANDS: tuple[Stand, Stand] = ("roughing", "finishing")  # on a mill with one stand, the two stages of rolling
Direction = Literal["forward", "reverse"]  # forward is +x: downstream, towards the stand's exit side
HealthState = Literal["normal", "failure", "check_function", "off_spec", "maintenance_required"]  # NAMUR NE 107
SetupCode = Literal[
    "recommended",
    "shadow",
    "held_out",
    "no_model",
    "simulated_model",
    "camera_sick",
    "declined",
    "out_of_limits",
    "expired",
    "withdrawn",
    "no_feedback",
]
RefusalCode = Literal[
    "malformed",
    "not_allowed",
    "too_many",
    "unknown_piece",
    "wrong_sequence",
    "expired",
    "frozen",
    "unknown_model",
    "unavailable",  # nothing was stored: send it again later
]

# Printable ASCII with no space at either end: PLCs pad their strings, and a padded id would be another piece.
PieceId = Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$", max_length=MAX_ID_LENGTH)]
Counter = Annotated[int, Field(ge=0, lt=2**32)]
Reason = Annotated[str, Field(max_length=MAX_REASON_LENGTH)]
Contour = Annotated[list[float], Field(min_length=LANES, max_length=LANES)]
CurveValues = Annotated[list[float], Field(min_length=CURVE_POINTS, max_length=CURVE_POINTS)]
OptionalSize = Annotated[float, Field(ge=0, le=200_000)]
AtStations = Annotated[list[float], Field(min_length=STATIONS, max_length=STATIONS)]
# One for each plate but the first that is cut from a rolled one. A shorter list is filled up with zeros.
FURTHER_PLATES = MOST_ORDERS_A_PLATE - 1
ForFurtherPlates = Annotated[
    list[float],
    Field(max_length=FURTHER_PLATES),
    AfterValidator(lambda values: values + [0.0] * (FURTHER_PLATES - len(values))),
]
Size = Annotated[float, Field(ge=0.1, le=200_000)]
Ratio = Annotated[float, Field(ge=0.1, le=1000)]
SettingValue = Annotated[float, Field(ge=-10_000, le=10_000)]
Name = Annotated[str, Field(max_length=100)]
NamedValues = Annotated[dict[Name, float], Field(max_length=MAX_NAMED_VALUES)]


class Message(BaseModel):
    """The base of every message. It refuses unknown fields, values of another type, NaN and infinity."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)

    request_id: Counter = 0  # the mill's own count, echoed in the reply; 0 in what is published


class _AboutPiece(Message):
    piece_id: PieceId


class _AboutProfile(_AboutPiece):
    profiled_pass: ClassVar[ProfiledPass] = "broadsiding"


class _WithSettings(_AboutProfile):
    plateau_mm: SettingValue  # L1
    ramp_mm: SettingValue  # L2
    height_mm: SettingValue  # Dh
    addition_mm: SettingValue  # G

    @property
    def settings(self) -> ThicknessProfile:
        return ThicknessProfile(self.plateau_mm, self.ramp_mm, self.height_mm, self.addition_mm)


# From the mill. Any of these may be sent again until it is answered.


class SlabRequest(_WithSettings):
    """Announces a slab with the mill's own settings for it. The answer is a Setup."""

    type: Literal["slab"] = "slab"
    thickness_mm: Size
    width_mm: Size
    length_mm: Size
    target_thickness_mm: Size
    width_ratio: Ratio  # plate width over slab width
    length_ratio: Ratio  # plate length over slab length

    @property
    def slab(self) -> Slab:
        sizes_mm = (self.thickness_mm, self.width_mm, self.length_mm, self.target_thickness_mm)
        return Slab(*sizes_mm, self.width_ratio, self.length_ratio)

    @property
    def own(self) -> dict[ProfiledPass, ThicknessProfile]:
        """The mill's own settings, for each pass that the message gives them for."""
        return {self.profiled_pass: self.settings}


class SlabOrder(SlabRequest):
    """A SlabRequest with all else that Level 2 knows. The answer is a SetupCurve.

    A PLC cannot leave a field out, so 0 or an empty text stands for not known.
    """

    type: Literal["slab_order"] = "slab_order"  # type: ignore[assignment]
    grade: Annotated[str, Field(max_length=MAX_ID_LENGTH)] = ""
    temperature_c: Annotated[float, Field(ge=0, le=10_000)] = 0.0  # as it left the furnace
    route: Literal["unknown", "broadsided", "straight", "cross"] = "unknown"
    broadsiding_thickness_mm: OptionalSize = 0.0  # after the profiled pass, at the curve's datum
    ordered_width_mm: OptionalSize = 0.0  # cold
    ordered_length_mm: OptionalSize = 0.0
    trim_mm: OptionalSize = 0.0  # on each side
    mill_edge: bool = False  # its sides are not trimmed at all
    further_lengths_mm: ForFurtherPlates = [0.0] * FURTHER_PLATES  # cold, from the head on

    @property
    def order(self) -> Order:
        return Order(
            grade=self.grade.strip(),
            temperature_c=self.temperature_c or None,
            route=None if self.route == "unknown" else self.route,
            broadsiding_thickness_mm=self.broadsiding_thickness_mm or None,
            ordered_width_mm=self.ordered_width_mm or None,
            ordered_length_mm=self.ordered_length_mm or None,
            trim_mm=0.0 if self.mill_edge else self.trim_mm or None,
            further_lengths_mm=tuple(filter(None, self.further_lengths_mm)),
        )


class SizingOrder(SlabOrder):
    """A SlabOrder whose four settings are the mill's own for the sizing pass. The answer is a SizingSetup.

    It comes before the request for broadsiding, so it also says what the mill would roll there.
    """

    profiled_pass = "sizing"
    type: Literal["sizing_order"] = "sizing_order"  # type: ignore[assignment]
    broadsiding_plateau_mm: SettingValue
    broadsiding_ramp_mm: SettingValue
    broadsiding_height_mm: SettingValue
    broadsiding_addition_mm: SettingValue

    @property
    def own(self) -> dict[ProfiledPass, ThicknessProfile]:
        lengths_mm = self.broadsiding_plateau_mm, self.broadsiding_ramp_mm
        broadsiding = ThicknessProfile(*lengths_mm, self.broadsiding_height_mm, self.broadsiding_addition_mm)
        return {"sizing": self.settings, "broadsiding": broadsiding}


class Acknowledge(_AboutProfile):
    """The mill has taken this Setup. Once accepted, the piece gets no other for that pass."""

    type: Literal["acknowledge"] = "acknowledge"
    sequence: Counter


class SizingAcknowledge(Acknowledge):
    """The mill has taken this SizingSetup."""

    profiled_pass = "sizing"
    type: Literal["sizing_acknowledge"] = "sizing_acknowledge"  # type: ignore[assignment]


class Applied(_WithSettings):
    """The settings that were really rolled, whoever chose them. Without them a piece is not learned from."""

    type: Literal["applied"] = "applied"


class SizingApplied(Applied):
    """The settings that were really rolled in the sizing pass. Without them, that profile is unknown and not 0."""

    profiled_pass = "sizing"
    type: Literal["sizing_applied"] = "sizing_applied"  # type: ignore[assignment]


class Pass(_AboutPiece):
    """A stand has bitten a piece. Sent for every pass, so that other pieces' ends can be told apart."""

    type: Literal["pass"] = "pass"
    stand: Stand
    number: Annotated[int, Field(ge=1, le=999)]  # counted for each piece and stand
    last: bool  # the piece has its final shape for this stand, and leaves past the camera
    direction: Direction
    thickness_mm: Size  # after the pass
    width_mm: Size  # across the table, after the pass
    turned_deg: Literal[0, 90, 180, 270] = 0  # all its turns since the furnace, added up
    age_s: Annotated[float, Field(ge=0, le=86_400)] = 0.0  # from the bite to this sending: no clocks need agree


class PieceLeft(_AboutPiece):
    """The piece is off the line. A rejected one is never learned from."""

    type: Literal["left"] = "left"
    rejected: bool = False


class ModelRequest(Message):
    """Asks a sister model, by its name in the configuration. The answer is a ModelReply.

    A category is text, as in {"grade": "Q235"}. A link that carries only numbers sends {"grade=Q235": 1}.
    """

    type: Literal["model_request"] = "model_request"
    model: Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
    values: Annotated[dict[Name, float | Name], Field(max_length=MAX_NAMED_VALUES)]


class Subscribe(Message):
    """Asks for every kind of publication on this TCP connection. Until then it gets only BASIC_PUBLICATIONS."""

    type: Literal["subscribe"] = "subscribe"


# To the mill


class Setup(_WithSettings):
    """Settings for one piece. Unless `valid`, the four numbers are the mill's own."""

    type: Literal["setup"] = "setup"
    sequence: Counter  # rises by one with each new set, through restarts; never used twice
    valid: bool  # a proposal that meets every limit and has not expired
    apply: bool  # valid and in closed loop: the one flag on which a PLC may act by itself
    fresh: bool  # true in the first reply alone; false in repeats and in published copies
    mode: Mode
    code: SetupCode
    reason: Reason
    valid_for_s: float  # what is left, counted from this sending; 0 unless valid
    expires_at_s: float  # the same moment by this computer's clock, in seconds since 1970: for people
    expected_saving_mm2: float = 0.0


class SetupCurve(Setup):
    """A Setup with the curve of its four numbers, along its pass."""

    type: Literal["setup_curve"] = "setup_curve"  # type: ignore[assignment]
    mean_offset_mm: float  # the curve's mean: take it off the gap to hold the length that the pass gives
    curve_position_mm: CurveValues  # from 0 to Slab.span_mm, which in broadsiding is the plate's width as rolled
    curve_thickness_mm: CurveValues  # extra, over the datum


class SizingSetup(SetupCurve):
    """Settings for the last sizing pass. Its published copy has the curve too."""

    profiled_pass = "sizing"
    type: Literal["sizing_setup"] = "sizing_setup"  # type: ignore[assignment]


class Measurement(_AboutPiece):
    """One end of a piece. A later one for the same piece, stand and end replaces it."""

    type: Literal["measurement"] = "measurement"
    stand: Stand
    end: EndName
    valid: bool  # false takes an earlier one back: later events have shown that the end may be another piece's
    width_mm: float
    area_mm2: float
    symmetry_ratio: float
    uncertainty_mm: float
    contour_mm: Contour


class WidthDeviation(_AboutPiece):
    """Flags the Measurement that follows it: the end is far off the width that Level 2 gave for its last pass."""

    type: Literal["width_deviation"] = "width_deviation"
    stand: Stand
    end: EndName
    valid: bool  # as in that Measurement
    width_mm: float
    expected_width_mm: float


class Outline(_AboutPiece):
    """The whole plate after a stand's last pass. Unless it is `valid`, `reason` says why, and every number is 0."""

    type: Literal["outline"] = "outline"
    stand: Stand
    valid: bool
    reason: Reason = ""
    length_mm: float = 0.0
    length_uncertainty_mm: float = 0.0
    width_mm: float = 0.0  # the mean of the widths
    width_uncertainty_mm: float = 0.0
    camber_mm: float = 0.0
    camber_uncertainty_mm: float = 0.0
    side_loss_mm2: float = 0.0
    rectangle_length_mm: float = 0.0
    rectangle_width_mm: float = 0.0
    yield_share: float = 0.0
    cold_length_mm: float = 0.0
    cold_width_mm: float = 0.0
    first_station_mm: float = 0.0
    last_station_mm: float = 0.0
    widths_mm: AtStations = [0.0] * STATIONS
    centres_mm: AtStations = [0.0] * STATIONS


class CutPlan(_AboutPiece):
    """Whether a finished plate makes its order, and where to cut it. Its lengths are cold, and 0 unless `valid`."""

    type: Literal["cuts"] = "cuts"
    valid: bool
    fit: Literal["unknown", Fit] = "unknown"
    length_margin_mm: float = 0.0
    width_margin_mm: float = 0.0
    length_uncertainty_mm: float = 0.0
    width_uncertainty_mm: float = 0.0
    angle_deg: float = 0.0
    tail_mm: float = 0.0
    head_mm: float = 0.0
    right_mm: float = 0.0
    left_mm: float = 0.0
    dividing_count: Counter = 0
    dividing_mm: ForFurtherPlates = [0.0] * FURTHER_PLATES


class Prediction(_AboutPiece):
    """The finished plate's symmetric ends, predicted from the intermediate slab's."""

    type: Literal["prediction"] = "prediction"
    head_area_mm2: float
    tail_area_mm2: float
    head_mm: Contour
    tail_mm: Contour


class WidthPrediction(_AboutPiece):
    """The finished plate's widths from its tail to its head, predicted from the intermediate slab's."""

    type: Literal["width_prediction"] = "width_prediction"
    widths_mm: AtStations
    low_mm: AtStations  # the 90% interval
    high_mm: AtStations


class Health(Message):
    """Published every second."""

    type: Literal["health"] = "health"
    heartbeat: Counter
    state: HealthState
    mode: Mode
    reason: Reason  # the gravest alarm, if any


class ModelReply(Message):
    """A sister model's outputs, by name, in answer to a ModelRequest."""

    type: Literal["model_reply"] = "model_reply"
    model: str
    values: NamedValues
    in_range: bool  # false: the inputs lie outside what the model was trained on
    reason: Reason = ""


class Accepted(Message):
    """The message is on disk."""

    type: Literal["accepted"] = "accepted"


class Refused(Message):
    """The message changed nothing. After a refused slab or acknowledgement the mill keeps its own settings."""

    type: Literal["refused"] = "refused"
    code: RefusalCode
    reason: Reason


PieceMessage = (
    SlabRequest | SlabOrder | SizingOrder | Acknowledge | SizingAcknowledge | Applied | SizingApplied | Pass | PieceLeft
)
Request = PieceMessage | ModelRequest | Subscribe
Reply = Setup | SetupCurve | SizingSetup | ModelReply | Accepted | Refused
Publication = (
    Setup | SizingSetup | Measurement | WidthDeviation | Outline | CutPlan | Prediction | WidthPrediction | Health
)
BASIC_PUBLICATIONS = (Setup, Measurement, Prediction, Health)  # a client may be unable to skip any other


class Handshake(NamedTuple):
    """The messages by which one pass's profile is asked for with its curve, given, taken and reported."""

    order: type[SlabOrder]
    setup: type[SetupCurve]
    acknowledge: type[Acknowledge]
    applied: type[Applied]


HANDSHAKES: dict[ProfiledPass, Handshake] = {
    "sizing": Handshake(SizingOrder, SizingSetup, SizingAcknowledge, SizingApplied),
    "broadsiding": Handshake(SlabOrder, SetupCurve, Acknowledge, Applied),
}

Handler = Callable[[Request], Awaitable[Reply]]  # never raises; returns once the message is on disk


def refuse(code: RefusalCode, reason: str, request_id: int = 0) -> Refused:
    """Make a refusal, with its reason cut to MAX_REASON_LENGTH."""
    return Refused(request_id=request_id, code=code, reason=reason[:MAX_REASON_LENGTH])
