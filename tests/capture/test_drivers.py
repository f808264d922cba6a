"""Drivers with the habits of real ones."""

import re

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.edge.capture.driver_calls import discover
from platevision.edge.capture.sources.deliveries import Frame
from tests.capture.scenes import first, flat, opened, stream
from tests.gentl.rig import Fault, Quirk


@pytest.mark.parametrize("text", [0, Quirk.FOREIGN_ERROR_TEXT])
def test_frames_arrive_whatever_the_driver_leaves_out(rig, text):
    camera = rig.camera(0)
    camera.load([flat(77)], frames_per_s=50)  # so each frame follows several timeouts
    for quirk in (0, Quirk.NO_OWN_DESCRIPTIONS, Quirk.FEW_FACTS, Quirk.DESCRIPTION_IN_CAMERA, Quirk.DEAD_INTERFACE):
        rig.take_on(quirk | text)
        with stream(rig) as deliveries:
            np.testing.assert_array_equal([frame.pixels for frame in first(Frame, deliveries, 2)], [flat(77)] * 2)
        assert not camera.panel.acquiring


def test_errors_are_given_in_the_drivers_words_even_when_not_utf8(rig):
    rig.take_on(Quirk.FOREIGN_ERROR_TEXT | Quirk.DEAD_INTERFACE)
    words = r"(Communication error.*\\xb4\\xed\\xce\\xf3 0x8007|IoException$)"  # Python 3.11.2 keeps only the type
    (found,) = discover(rig.producer)
    assert [camera.serial for camera in found.cameras] == ["PV0001", "PV0002"] and found.cameras[0].vendor.isascii()
    assert re.search(f"dead: {words}", found.problems[0])
    with stream(rig) as deliveries, pytest.raises(InputError, match=f"does not answer: {words}"):
        rig.camera(0).panel.fault = Fault.UNPLUGGED
        list(deliveries)
    rig.take_on(Quirk.FOREIGN_ERROR_TEXT | Quirk.OPEN_FAILS)
    with pytest.raises(InputError, match=f"^rig.cti cannot open camera PV0002: {words}"), stream(rig, 1):
        pass


def test_a_wrong_serial_driver_or_description_is_named(rig, tmp_path, monkeypatch):
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    (tmp_path / "text.cti").write_text("not a library")
    rig.producer.with_name("PV0002.xml").write_text("<cut short")
    for serial, producer, message in [
        ("7", rig.producer, r"serial number 7 \(found: PV0001, PV0002\)$"),
        ("7", tmp_path / "gone.cti", r"gone\.cti: no such file"),
        ("7", tmp_path / "text.cti", r"text\.cti: cannot be loaded"),
        ("7", None, "no camera driver"),
        ("PV0002", rig.producer, r"description of camera PV0002 cannot be read \(file:.*PV0002\.xml\)"),
    ]:
        with pytest.raises(InputError, match=message), opened(serial=serial, producer=producer):
            pass
