"""A Level 2 for each link, written from docs/mill-interface.md as it was at commit cecc91b.

Mills have programs like these, so nothing here may be changed to suit the service, or be imported from it.
Each fails on anything that its manual does not describe.
"""

import asyncio
import json
import struct
from contextlib import asynccontextmanager
from itertools import count

from asyncua import Client, ua

STAND, MODE = ("roughing", "finishing"), ("shadow", "advisory", "closed_loop")
STATE = ("normal", "failure", "check_function", "off_spec", "maintenance_required")
SETUP_CODE = (
    *("recommended", "shadow", "held_out", "no_model", "simulated_model", "camera_sick", "declined", "out_of_limits"),
    *("expired", "withdrawn", "no_feedback"),
)
REFUSAL_CODE = (
    *("malformed", "not_allowed", "too_many", "unknown_piece", "wrong_sequence", "expired", "frozen", "unknown_model"),
    "unavailable",
)
# A field's kind is its struct format, or a tuple of choices. A flag and a date are each sent as "I".
FLAG, DATE, SLOTS = "flag", "date", "4096s"
SETTINGS = {"piece_id": "32s", "plateau_mm": "f", "ramp_mm": "f", "height_mm": "f", "addition_mm": "f"}
SIZES = ("thickness_mm", "width_mm", "length_mm", "target_thickness_mm", "width_ratio", "length_ratio")
FIELDS = {
    "slab": SETTINGS | dict.fromkeys(SIZES, "f"),
    "acknowledge": {"piece_id": "32s", "sequence": "I"},
    "applied": SETTINGS,
    "pass": {"piece_id": "32s", "stand": STAND, "number": "I", "last": FLAG, "direction": ("forward", "reverse")}
    | {"thickness_mm": "f", "width_mm": "f", "turned_deg": "I", "age_s": "f"},
    "left": {"piece_id": "32s", "rejected": FLAG},
    "model_request": {"model": "32s", "values": SLOTS},
    "health": {"heartbeat": "I", "state": STATE, "mode": MODE, "reason": "200s"},
    "accepted": {},
    "refused": {"code": REFUSAL_CODE, "reason": "200s"},
    "setup": SETTINGS
    | {"sequence": "I", "valid": FLAG, "apply": FLAG, "fresh": FLAG, "mode": MODE, "code": SETUP_CODE}
    | {"reason": "200s", "valid_for_s": "f", "expires_at_s": DATE, "expected_saving_mm2": "f"},
    "measurement": {"piece_id": "32s", "stand": STAND, "end": ("head", "tail"), "valid": FLAG, "width_mm": "f"}
    | {"area_mm2": "f", "symmetry_ratio": "f", "uncertainty_mm": "f", "contour_mm": "101f"},
    "prediction": {"piece_id": "32s", "head_area_mm2": "f", "tail_area_mm2": "f", "head_mm": "101f", "tail_mm": "101f"},
    "model_reply": {"model": "32s", "values": SLOTS, "in_range": FLAG, "reason": "200s"},
}
# Each telegram's number and length.
SENT = {"slab": (10, 84), "acknowledge": (11, 48), "applied": (12, 60), "pass": (13, 76), "left": (14, 48)}
SENT["model_request"] = 15, 4140
RECEIVED = {(101, 224): "health", (102, 12): "accepted", (103, 216): "refused", (110, 296): "setup"}
RECEIVED |= {(111, 476): "measurement", (112, 860): "prediction", (115, 4344): "model_reply"}
HEADER = ">2sHHHI"
OUTPUTS = {
    "slab": "type piece_id plateau_mm ramp_mm height_mm addition_mm sequence valid apply fresh mode code reason"
    " valid_for_s expires_at_s expected_saving_mm2",
    **dict.fromkeys(["acknowledge", "applied", "pass", "left"], "type code reason"),
    "model_request": "type model names values in_range reason code",
}


def require_kind(kind, value):
    if isinstance(kind, tuple):
        assert value in kind
    elif kind == "101f":
        assert [type(each) for each in value] == [float] * 101
    else:
        assert type(value) is {"f": float, DATE: float, "I": int, FLAG: bool, SLOTS: dict}.get(kind, str)


class _TcpClient:
    def __init__(self, reader, writer):
        self._reader, self._writer, self._request_ids, self.published = reader, writer, count(1), []

    async def request(self, name, **values):
        self._writer.write(self._encode(name, request_id := next(self._request_ids), values))
        while (message := await self._read())["request_id"] == 0:
            self.published.append(message)
        assert message["request_id"] == request_id
        return message

    async def latest(self, name, **wanted):
        """The latest publication with these values, once there is one."""
        while not (found := [each for each in self.published if (wanted | {"type": name}).items() <= each.items()]):
            self.published.append(await self._read())
        return found[-1]


class JsonClient(_TcpClient):
    def _encode(self, name, request_id, values):
        return json.dumps({"type": name, "request_id": request_id} | values).encode() + b"\n"

    async def _read(self):
        message = json.loads(await self._reader.readline())
        assert message["type"] in RECEIVED.values()
        assert message.keys() == {"type", "request_id", *FIELDS[message["type"]]}
        for name, kind in FIELDS[message["type"]].items():
            require_kind(kind, message[name])
        return message


class TelegramClient(_TcpClient):
    def _encode(self, name, request_id, values):
        number, length = SENT[name]
        telegram = struct.pack(HEADER, b"PV", 1, length, number, request_id)
        for field, kind in FIELDS[name].items():
            value = values[field]
            if kind == SLOTS:
                value = b"".join(struct.pack(">60sf", key.encode(), each) for key, each in value.items())
            elif isinstance(value, str):
                value = kind.index(value) if isinstance(kind, tuple) else value.encode()
            telegram += struct.pack(self._format(kind), value)
        assert len(telegram) == length
        return struct.pack(HEADER, b"PV", 1, 12, 1, 0) + telegram  # after a life signal

    async def _read(self):
        marker, version, length, number, request_id = struct.unpack(HEADER, await self._reader.readexactly(12))
        assert (marker, version) == (b"PV", 1)
        message = {"type": RECEIVED[number, length], "request_id": request_id}
        for field, kind in FIELDS[message["type"]].items():
            layout = struct.Struct(self._format(kind))
            value, *more = layout.unpack(await self._reader.readexactly(layout.size))
            if kind == SLOTS:
                slots = struct.iter_unpack(">60sf", value)
                value = {key.rstrip(b"\0").decode(): each for key, each in slots if any(key)}
            elif kind == FLAG or isinstance(kind, tuple):
                value = ((False, True) if kind == FLAG else kind)[value]
            elif isinstance(value, bytes):
                value = value.rstrip(b"\0").decode()
            message[field] = [value, *more] if more else value
        return message

    @staticmethod
    def _format(kind):
        return ">I" if kind in (FLAG, DATE) or isinstance(kind, tuple) else f">{kind}"


class OpcUaClient:
    """It calls methods."""

    def __init__(self, client):
        self._client, self._request_ids = client, count(1)

    async def request(self, name, **values):
        results = await self._node(name).call_method(self._node(f"{name}.Send"), *self._inputs(name, values).values())
        return self._reply(dict(zip(OUTPUTS[name].split(), results, strict=True)))

    async def latest(self, name, **wanted):
        folder = f"measurement.{wanted['stand']}.{wanted['end']}" if name == "measurement" else name
        kinds = {field: kind for field, kind in FIELDS[name].items() if field != "fresh"}
        kinds |= {"update": "I"} | ({"ne107": "I"} if name == "health" else {})
        while not wanted.items() <= (shown := await self._read(folder, kinds)).items():
            await asyncio.sleep(0.05)
        for field, kind in kinds.items():
            require_kind(kind, shown[field])
        return shown

    def _node(self, path):
        return self._client.get_node(f"ns=2;s={path}")

    async def _read(self, folder, names):
        values = await self._client.read_attributes([self._node(f"{folder}.{name}") for name in names])
        assert "BadNodeIdUnknown" not in [each.StatusCode.name for each in values]
        return {name: each.Value.Value for name, each in zip(names, values, strict=True)}

    @staticmethod
    def _inputs(name, values):
        types, inputs = {"f": "Double", "I": "UInt32", FLAG: "Boolean"}, {}
        for field, kind in FIELDS[name].items():
            if kind == SLOTS:
                inputs["names"] = ua.Variant(list(values[field]), ua.VariantType.String)
                inputs["values"] = ua.Variant(list(values[field].values()), ua.VariantType.Double)
            else:
                inputs[field] = ua.Variant(values[field], ua.VariantType[types.get(kind, "String")])
        return inputs

    @staticmethod
    def _reply(outputs):
        assert outputs["type"] in RECEIVED.values()
        if "names" in outputs:
            outputs["values"] = dict(zip(outputs.pop("names"), outputs["values"], strict=True))
        for field in FIELDS[outputs["type"]].keys() & outputs.keys():
            require_kind(FIELDS[outputs["type"]][field], outputs[field])
        return outputs


class OpcUaTagClient(OpcUaClient):
    """It writes every tag of a request, and then its request_id."""

    async def request(self, name, **values):
        request_id = next(self._request_ids)
        inputs = self._inputs(name, values) | {"request_id": ua.Variant(request_id, ua.VariantType.UInt32)}
        await self._client.write_values([self._node(f"{name}.In.{tag}") for tag in inputs], list(inputs.values()))
        tags = [tag for tag in [*OUTPUTS[name].split(), "request_id"] if tag != "fresh"]
        while (reply := await self._read(f"{name}.Reply", tags))["request_id"] != request_id:
            await asyncio.sleep(0.05)
        return self._reply(reply)


@asynccontextmanager
async def clients_of(ports, patience_s):
    """One client of each kind. `ports` has the keys json, telegram and opcua."""
    lines, telegrams = [await asyncio.open_connection("127.0.0.1", ports[link]) for link in ("json", "telegram")]
    try:
        async with Client(f"opc.tcp://127.0.0.1:{ports['opcua']}", patience_s, patience_s) as opcua:
            yield [JsonClient(*lines), TelegramClient(*telegrams), OpcUaClient(opcua), OpcUaTagClient(opcua)]
    finally:
        for _, writer in (lines, telegrams):
            writer.close()
