"""What the link tests share: example messages, and real links in front of a service that only answers."""

import asyncio
import functools
from contextlib import AsyncExitStack, asynccontextmanager

from platevision.core import messages as m
from platevision.edge.links.config import LinksConfig
from platevision.edge.links.factory import make_links

DEADLINE_S = 200
OWN = {"plateau_mm": 100.0, "ramp_mm": 550.0, "height_mm": 4.2, "addition_mm": 0.3}
PROPOSED = {"plateau_mm": 100.0, "ramp_mm": 610.0, "height_mm": 5.1, "addition_mm": 0.45}
SIZES = {"thickness_mm": 220.0, "width_mm": 1600.0, "length_mm": 2800.0, "target_thickness_mm": 20.0}
CONTOUR = [lane / 4 for lane in range(101)]

SLAB = m.SlabRequest(piece_id="0042 A", **OWN, **SIZES, width_ratio=1.55, length_ratio=7.1)
ORDER = m.SlabOrder(
    **SLAB.model_dump(exclude={"type"}),
    grade="S355J2+N",
    temperature_c=1180.5,
    route="broadsided",
    broadsiding_thickness_mm=138.2,
    ordered_width_mm=2400.0,
    ordered_length_mm=18_000.0,
    trim_mm=35.0,
)
SIZING_ORDER = m.SizingOrder(
    **ORDER.model_dump(exclude={"type"}) | {"height_mm": -1.5},
    **{f"broadsiding_{name}": value for name, value in OWN.items()},
)
PASS = m.Pass(
    piece_id="0042 A",
    stand="finishing",
    number=7,
    last=True,
    direction="forward",
    thickness_mm=20.1,
    width_mm=2480.0,
    turned_deg=180,
    age_s=0.25,
)
REQUESTS = [
    SLAB,
    ORDER,
    SIZING_ORDER,
    m.SizingAcknowledge(piece_id="0042 A", sequence=7),
    m.SizingApplied(piece_id="0042 A", **PROPOSED | {"height_mm": -2.5}),
    m.Acknowledge(piece_id="0042 A", sequence=7),
    m.Applied(piece_id="0042 A", **PROPOSED),
    PASS,
    m.PieceLeft(piece_id="0042 A", rejected=True),
    m.ModelRequest(model="oxygen", values={"hot_metal_t": 210.5, "硅": 0.4}),
]
SETUP = m.Setup(
    piece_id="0042 A",
    **PROPOSED,
    sequence=7,
    valid=True,
    apply=True,
    fresh=True,
    mode="closed_loop",
    code="recommended",
    reason="saves 41% of the crop",
    valid_for_s=299.5,
    expires_at_s=1_800_000_001.0,
    expected_saving_mm2=180_000.0,
)
MEASUREMENT = m.Measurement(
    piece_id="0042 A",
    stand="roughing",
    end="tail",
    valid=True,
    width_mm=2480.5,
    area_mm2=30_000.0,
    symmetry_ratio=1.02,
    uncertainty_mm=0.3,
    contour_mm=CONTOUR,
)
DEVIATION = m.WidthDeviation(
    piece_id="0042 A", stand="roughing", end="tail", valid=True, width_mm=2480.5, expected_width_mm=2430.0
)
CURVE = {
    "mean_offset_mm": 1.57,
    "curve_position_mm": [0.0, 100.0, 710.0, 1240.0, 1770.0, 2380.0, 2480.0],
    "curve_thickness_mm": [5.1, 5.1, 0.0, -0.45, 0.0, 5.1, 5.1],
}
PREDICTION = m.Prediction(piece_id="0042 A", head_area_mm2=1e5, tail_area_mm2=2e5, head_mm=CONTOUR, tail_mm=CONTOUR)
SIZING_SETUP = m.SizingSetup(**SETUP.model_dump(exclude={"type"}) | {"fresh": False}, **CURVE)
WIDTHS = m.WidthPrediction(piece_id="0042 A", widths_mm=CONTOUR, low_mm=[0.0] * 101, high_mm=[30.0] * 101)
HEALTH = m.Health(heartbeat=12, state="off_spec", mode="closed_loop", reason="steam")
PUBLICATIONS = [SETUP.model_copy(update={"fresh": False}), MEASUREMENT, PREDICTION, HEALTH]


class AnsweringService:
    def __init__(self):
        self.requests = []

    async def handle(self, request):
        self.requests.append(request.model_copy(update={"request_id": 0}))
        return reply_to(request).model_copy(update={"request_id": request.request_id})


def reply_to(request):
    if isinstance(request, m.SlabOrder):
        fields = SETUP.model_dump(exclude={"type"}) | {"piece_id": request.piece_id}
        return m.HANDSHAKES[request.profiled_pass].setup(**fields, **CURVE)
    if isinstance(request, m.SlabRequest):
        return SETUP.model_copy(update={"piece_id": request.piece_id})
    if isinstance(request, m.ModelRequest):
        values = {f"twice {name}": 2 * value for name, value in request.values.items()}
        return m.ModelReply(model=request.model, values=values, in_range=True)
    if isinstance(request, m.Acknowledge) and request.sequence != SETUP.sequence:
        return m.refuse("wrong_sequence", "the set is 7")
    return m.Accepted()


@asynccontextmanager
async def serving(tcp=None, opcua=None):
    """Yield the service, then each link, on free ports."""
    tcp = tcp if tcp is None else {"json_port": 0, "telegram_port": 0, "life_timeout_s": DEADLINE_S} | tcp
    opcua = opcua if opcua is None else {"port": 0} | opcua
    service = AnsweringService()
    links = make_links(LinksConfig(tcp=tcp, opcua=opcua), service.handle)
    async with AsyncExitStack() as stack:
        for link in links:
            stack.push_async_callback(link.stop)
            await link.start()
        yield service, *links


def in_event_loop(test):
    @functools.wraps(test)
    def run(*args, **fixtures):
        asyncio.run(asyncio.wait_for(test(*args, **fixtures), DEADLINE_S))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)
