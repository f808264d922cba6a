"""The main job with nothing left out: GenICam frames into `platevision run`, and settings to its clients."""

import asyncio
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
from asyncua import Client

from platevision.core.messages import Accepted, Acknowledge, Health, Measurement, PieceLeft, Prediction
from platevision.edge.history.reading import learnable_pieces
from platevision.models.plan_view.model import PlanViewModel
from platevision.simulator.level2 import connect, slab_request
from platevision.simulator.rolling import BROADSIDING_LIMITS
from tests.gentl.rig import CameraRig, Quirk
from tests.links import opcua_client
from tests.service import plant

STANDS = ("roughing", "finishing")


async def roll_past(level2, camera, piece, index, stand):
    assert isinstance(await level2.request(plant.last_pass(piece, stand)), Accepted)
    camera.play(plant.passage(index))
    truth = plant.ends_at(piece, stand)
    for end, contour_mm in (("head", truth.head_mm), ("tail", truth.tail_mm)):
        measured = await level2.take(Measurement, piece_id=piece.piece_id, stand=stand, end=end, valid=True)
        assert np.abs(measured.contour_mm - contour_mm).mean() < 1
        assert measured.width_mm == pytest.approx(piece.slab.plate_width_mm, abs=2)


async def read_when_published(client, piece_id):
    while (tags := await opcua_client.read(client, "setup"))["piece_id"] != piece_id:
        await asyncio.sleep(0.05)
    return tags


async def work_a_shift(service, rig, pieces):
    """Rough the pieces and finish the first. Returns the next slab's settings, as read over TCP and over OPC UA."""
    opcua = Client(f"opc.tcp://127.0.0.1:{service.port('opcua')}", timeout=plant.PATIENCE_S, watchdog_intervall=60)
    async with asyncio.timeout(plant.PATIENCE_S), connect(service.port()) as level2, opcua:
        await level2.take(Health, state="normal")
        for index, piece in enumerate(pieces):
            await level2.request(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
            await level2.request(plant.applied(piece))
            await roll_past(level2, rig.camera(0), piece, index, "roughing")
            await level2.take(Prediction, piece_id=piece.piece_id)

        piece = pieces[0]
        setup = await level2.request(slab_request("NEXT", piece.slab, piece.broadsiding))
        tags = await read_when_published(opcua, "NEXT")
        taken = await opcua_client.call(opcua, Acknowledge(piece_id="NEXT", sequence=tags["sequence"]))
        assert taken["type"] == "accepted", taken

        await roll_past(level2, rig.camera(1), piece, 0, "finishing")
        await level2.request(PieceLeft(piece_id=piece.piece_id))
    return setup, tags


@pytest.mark.skipif(not shutil.which("gcc"), reason="no gcc on PATH")
def test_frames_from_two_genicam_cameras_become_settings_on_both_links(tmp_path):
    # The mill has drifted since training, so only what the camera sees can lead to the right settings.
    # Its slabs do not scatter, or four pieces could hide the drift by luck.
    drifted = replace(plant.MILL, tongue_drift=0.75, scatter=0)
    rng = np.random.default_rng(0)
    piece, *_ = pieces = [drifted.roll(order, rng) for order in plant.rolled_pieces(4)]
    rig, cameras = CameraRig(tmp_path / "rig", "older", Quirk.FOREIGN_ERROR_TEXT), {}
    for index, (stand, pixel_format, bits) in enumerate(zip(STANDS, ("Mono8", "Mono12p"), (8, 12), strict=True)):
        frames = [frame.astype(np.uint16) << (bits - 8) for frame in plant.film(pieces, stand)]
        rig.camera(index).load(frames, pixel_format=pixel_format)
        cameras[stand] = rig.camera(index).config | {"calibration": "camera.yaml", "timeout_s": 60}
        rig.camera(index).panel.frames_per_s = 1  # as it was left; the configuration gives 20
    cameras["roughing"]["exposure"] = {"time_us": 700}
    bundle = plant.train_bundle(tmp_path / "bundle")
    links = {"tcp": {"json_port": 0, "telegram_port": None, "life_timeout_s": 60}, "opcua": {"port": 0}}
    keys = {"model": "bundle", "mode": "closed_loop", "tracking": {"clearing_s": 0, "least_gap_s": 60}}
    config = plant.write_config(tmp_path, cameras=cameras, links=links, **keys)

    with plant.ServiceProcess(config) as service:
        service.wait_for_log("running in closed_loop mode")
        setup, tags = asyncio.run(work_a_shift(service, rig, pieces))
        assert service.stop() == 0

    assert (rig.camera(0).panel.exposure_us, rig.camera(1).panel.frames_per_s) == (700, 20)
    assert (setup.code, setup.apply, tags["apply"], tags["sequence"]) == ("recommended", True, True, setup.sequence)
    assert {name: tags[name] for name in asdict(setup.settings)} == asdict(setup.settings)
    assert not BROADSIDING_LIMITS.violations(setup.settings, piece.broadsiding, piece.slab.plate_width_mm)
    (unseeing,) = PlanViewModel.load(bundle).recommend([replace(piece, intermediate=None, finished=None)])
    choices = (setup.settings, unseeing.settings, piece.broadsiding)
    ours_mm2, unseeing_mm2, own_mm2 = (drifted.expected_area_mm2(piece, settings) for settings in choices)
    assert ours_mm2 < min(unseeing_mm2, own_mm2)
    stored = learnable_pieces(tmp_path / "data")[0]
    assert np.abs(stored.finished.tail_mm - piece.finished.tail_mm).mean() < 1
