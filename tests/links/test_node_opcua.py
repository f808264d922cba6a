"""The handshake against an OPC UA stack that shares no code with ours."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from platevision.core import messages as m
from tests.links.mill_side import PROPOSED, SETUP, SLAB, in_event_loop, serving
from tests.links.opcua_client import request_values

CLIENT = Path(__file__).parent / "node_opcua"

pytestmark = pytest.mark.skipif(
    not shutil.which("node") or not (CLIENT / "node_modules").is_dir(),
    reason="node-opcua is not installed: run `make node-opcua`, which needs node and npm",
)


@in_event_loop
async def test_node_opcua_is_refused_until_trusted_and_then_completes_the_handshake(platevision, tmp_path):
    folder, outcome = tmp_path / "certificates", tmp_path / "outcome.json"
    platevision("certificates", "make", folder)
    async with serving(opcua={"certificates": folder}) as (service, link):

        async def handshake():
            arguments = [tmp_path / "pki", folder / "server.der", SLAB.model_dump_json(), outcome]
            endpoint = f"opc.tcp://127.0.0.1:{link.port}"
            process = await asyncio.create_subprocess_exec("node", CLIENT / "handshake.js", endpoint, *arguments)
            assert await process.wait() == 0
            return json.loads(outcome.read_text())

        assert "BadCertificateUntrusted" in (await handshake())["error"]
        assert service.requests == []
        [rejected] = (folder / "rejected").iterdir()
        platevision("certificates", "trust", folder, rejected, "--role", "level2")
        seen = await handshake()

    assert seen.get("setup") == {"type": "setup", **request_values(SETUP)}, seen
    assert (seen["acknowledged"]["type"], seen["applied"]["type"], seen["unit"]) == ("accepted", "accepted", "mm")
    acknowledgement = m.Acknowledge(piece_id=SLAB.piece_id, sequence=SETUP.sequence)
    assert service.requests == [SLAB, acknowledgement, m.Applied(piece_id=SLAB.piece_id, **PROPOSED)]
