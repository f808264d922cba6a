"""The real service's handshake, against an OPC UA stack that shares no code with ours."""

import asyncio
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from platevision.core.profiles import ThicknessProfile
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.service import Service
from platevision.simulator.level2 import slab_request
from tests.links.mill_side import OWN, in_event_loop, until
from tests.service import plant

CLIENT = Path(__file__).parent / "node_opcua"

pytestmark = pytest.mark.skipif(
    not shutil.which("node") or not (CLIENT / "node_modules").is_dir(),
    reason="node-opcua is not installed: run `make node-opcua`, which needs node and npm",
)


@in_event_loop
async def test_node_opcua_is_refused_until_trusted_and_then_completes_the_handshake(platevision, tmp_path):
    folder, outcome = tmp_path / "certificates", tmp_path / "outcome.json"
    platevision("certificates", "make", folder)
    plant.train_bundle(tmp_path / "model")
    links = {"tcp": None, "opcua": {"port": 0, "certificates": "certificates"}}
    config = ServiceConfig.load(plant.write_config(tmp_path, mode="closed_loop", model="model", links=links))
    order = plant.MILL.order(np.random.default_rng(3), "0042")
    slab = slab_request(order.piece_id, order.slab, order.broadsiding)

    async def handshake(port):
        arguments = [f"opc.tcp://127.0.0.1:{port}", tmp_path / "pki", folder / "server.der", slab.model_dump_json()]
        process = await asyncio.create_subprocess_exec("node", CLIENT / "handshake.js", *arguments, outcome)
        assert await process.wait() == 0
        return json.loads(outcome.read_text())

    async with Service(config) as service:
        assert "BadCertificateUntrusted" in (await handshake(service.links[0].port))["error"]
        assert not service.snapshot().pieces
        [rejected] = (folder / "rejected").iterdir()
        platevision("certificates", "trust", folder, rejected, "--role", "level2")
        await until(lambda: service.snapshot().cameras["roughing"].healthy)
        seen = await handshake(service.links[0].port)
        assert "error" not in seen
        [piece] = service.snapshot().pieces

    setup = seen["setup"]
    assert (setup["piece_id"], setup["code"], setup["apply"], setup["fresh"]) == ("0042", "recommended", True, True)
    assert (seen["acknowledged"]["type"], seen["applied"]["type"], seen["unit"]) == ("accepted", "accepted", "mm")
    assert piece.broadsiding.setup.acknowledged
    assert (
        piece.broadsiding.applied
        == piece.broadsiding.setup.advice.settings
        == ThicknessProfile(**{name: setup[name] for name in OWN})
    )
    assert piece.broadsiding.applied != order.broadsiding

    whole, mistyped, mended = seen["passes"].values()
    assert (whole["reply"][0], mistyped["reply"][0], mended["reply"][0]) == ("accepted", "refused", "accepted")
    assert mistyped["statuses"] == ["Good", "BadTypeMismatch", "Good"]
    assert mistyped["reply"][1].endswith("thickness_mm")
    assert [(each.thickness_mm, each.turned_deg) for each in piece.passes] == [(200, 90), (180, 90)]
    assert seen["namespaces"] == ["urn:platevision"]
