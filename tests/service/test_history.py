import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.core.messages import Measurement, PieceLeft, Prediction
from platevision.core.pieces import Ends
from platevision.core.records.ends import Attribution
from platevision.edge.history import reading
from platevision.edge.history.database import connect
from platevision.edge.history.housekeeping import HistoryConfig, KeyFrames, tidy
from platevision.edge.history.store import History
from platevision.edge.replay.run import Replay
from platevision.simulator.level2 import slab_order, slab_request
from platevision.simulator.rolling import ENDS_ONLY_LIMITS
from tests.service import plant


def learned(desk):
    """How many pieces the controller has added to its bundle's."""
    return desk.adviser.controller.posterior.pieces - desk.model.posterior.pieces


def test_a_piece_is_learned_with_the_settings_that_were_rolled(desk, piece):
    rolled = piece.with_profile("broadsiding", replace(piece.broadsiding, height_mm=4.4))
    desk.request(piece)
    desk.send(plant.applied(rolled))
    desk.see(piece, "roughing")
    desk.see(piece, "finishing")
    (stored,) = reading.learnable_pieces(desk.folder)
    assert (stored.slab, stored.broadsiding) == (piece.slab, rolled.broadsiding)
    np.testing.assert_allclose(stored.finished.tail_mm, piece.finished.tail_mm, atol=0.01)
    assert [type(message) for message in desk.published[2:]] == [Measurement] * 2 + [Prediction] + [Measurement] * 2
    query = "SELECT followed, prediction_error_mm, crop_kg / area_mm2 / plate_thickness_mm FROM pieces"
    followed, error_mm, density = desk.history.connection.execute(query).fetchone()
    assert (followed, density) == (False, pytest.approx(7.6e-6))
    assert 0 < error_mm < 10


@pytest.mark.parametrize(
    "mishap",
    [
        lambda piece: PieceLeft(piece_id=piece.piece_id, rejected=True),
        lambda piece: plant.applied(piece.with_profile("broadsiding", replace(piece.broadsiding, height_mm=1.0))),
        lambda piece: plant.last_pass(piece, "roughing", width_mm=1000.0),
        lambda piece: plant.last_pass(piece, "finishing", number=7),
        lambda piece: slab_request(piece.piece_id, replace(piece.slab, thickness_mm=300.0), piece.broadsiding),
    ],
    ids=["rejected", "two applied sets", "two versions of a pass", "rolled again unseen", "two slabs"],
)
def test_a_doubtful_piece_is_not_learned_from(desk, piece, mishap):
    desk.roll(piece)
    for repeat in (plant.applied(piece), plant.last_pass(piece, "roughing", age_s=9.0)):
        desk.send(repeat)
    assert len(reading.learnable_pieces(desk.folder)) == learned(desk) == 1
    desk.send(mishap(piece))
    assert desk.adviser.controller.posterior.finished_pieces == desk.model.posterior.finished_pieces
    assert reading.learnable_pieces(desk.folder) == []


def test_a_piece_without_applied_settings_is_not_learned_from(desk, piece):
    desk.request(piece)
    desk.see(piece, "roughing")
    desk.see(piece, "finishing")
    assert reading.learnable_pieces(desk.folder) == [] and not learned(desk)


@pytest.mark.parametrize("turned_deg", [90, 180])
def test_a_piece_turned_between_the_cameras(desk, piece, turned_deg):
    desk.send(slab_order(piece, route="broadsided"))
    desk.send(plant.applied(piece))
    desk.see(piece, "roughing", turned_deg=90)
    as_it_lay = Ends(piece.finished.tail_mm[::-1], piece.finished.head_mm[::-1])
    desk.see(replace(piece, finished=as_it_lay), "finishing", turned_deg=90 + turned_deg)
    heads_mm = [each.finished.head_mm.tolist() for each in reading.learnable_pieces(desk.folder)]
    assert heads_mm == ([piece.finished.head_mm.round(2).tolist()] if turned_deg == 180 else [])
    assert desk.record(piece).as_piece().finished
    assert bool(desk.record(piece).as_piece().intermediate) == (turned_deg == 180)


def test_an_end_that_is_taken_back_leaves_feedback_forecast_and_counts(desk, piece):
    desk.request(piece)
    desk.send(plant.applied(piece))
    head, _ = desk.see(piece, "roughing")
    assert learned(desk)
    desk.line.take_ends([replace(head, attribution=Attribution("ambiguous"))], desk.now)
    assert (desk.published[-1].end, desk.published[-1].valid) == ("head", False)
    assert not learned(desk) and not desk.record(piece).forecast
    counts = desk.history.connection.execute("SELECT code, count FROM end_counts")
    assert dict(counts) == {"ambiguous": 1, "attributed": 1}


def test_a_shift_with_drift_delay_and_every_kind_of_break_replays_exactly(desk):
    mill, rng, waiting = replace(plant.MILL, tongue_drift=0.8), np.random.default_rng(3), []
    for number in range(14):
        order = mill.order(rng, f"S{number}")
        waiting.append(mill.roll(order.with_profile("broadsiding", desk.request(order).settings), rng))
        desk.send(plant.applied(waiting[-1]))
        desk.see(waiting[-1], "roughing")
        if len(waiting) > 3:
            desk.see(waiting.pop(number % 2), "finishing")
        if number == 3:
            desk.wait(5 * 3600)
        if number in (5, 6):
            desk.step_clock(86_400 if number == 6 else -3 * 86_400)
        if number == 8:
            desk.restart()
        if number == 9:
            desk.change(calibrations={"roughing": "new"})
        if number == 11:
            desk.send(plant.applied(waiting[-2].with_profile("broadsiding", replace(order.broadsiding, ramp_mm=333))))
    records = list(reading.pieces_in(desk.history.connection, reading.ALL_TIME))
    replay = Replay(desk.folder, ENDS_ONLY_LIMITS, desk.model, {})
    replayed = list(replay.run(records))
    since = replay.run(records[7:], reading.pieces_learned_before(desk.history.connection, records[7].id))
    assert [each.advice for each in since] == [each.advice for each in replayed[7:]]
    assert len(replayed) == 14
    for each in replayed:
        assert each.advice["broadsiding"].settings == each.recorded.broadsiding.setup.advice.settings
        assert each.advice["broadsiding"].reason == each.recorded.broadsiding.setup.advice.reason
        assert each.again.forecast == each.recorded.forecast or each.recorded.conflict
    assert (
        desk.model.recommend([order])[0].settings != replayed[-1].advice["broadsiding"].settings
    )  # so feedback did count


def test_the_cap_takes_frames_first_then_the_oldest_pieces(desk, piece):
    for number in range(60):
        desk.roll(replace(piece, piece_id=f"S{number}"))
    connection = desk.history.connection
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database_gb = (desk.folder / "history.sqlite").stat().st_size / 1e9
    roomy = HistoryConfig(max_gb=database_gb + 0.0025, keep_free_gb=0)
    frames = KeyFrames(desk.folder, roomy)
    names = [frames.save(end_id, bytes(10**6), ".jpg") for end_id in (998, 999, 1000, 1001)]
    (desk.folder / "key-frames" / "0000000" / "notes.txt").write_text("mine")
    tidy(connection, frames, roomy, desk.now.steady_s)
    assert [(desk.folder / "key-frames" / name).exists() for name in names] == [False, False, True, True]
    assert reading.count_pieces(connection) == 60

    tight = HistoryConfig(max_gb=0.001, keep_free_gb=0)
    tidy(connection, KeyFrames(desk.folder, tight), tight, desk.now.steady_s)
    kept = [each.piece_id for each in reading.learnable_pieces(desk.folder)]
    assert 0 < len(kept) < 60 and kept[-1] == "S59"
    assert [path.name for path in desk.folder.glob("key-frames/*/*")] == ["notes.txt"]
    assert (desk.folder / "history.sqlite").stat().st_size <= 10**6
    assert desk.request(piece).sequence == 61


def test_two_services_cannot_share_a_folder(desk):
    with pytest.raises(InputError, match="another platevision service"):
        History(desk.folder)


def test_other_files_are_refused_by_name(tmp_path, desk):
    (tmp_path / "text").write_text("piece_id,Plt_thk\n" * 20)
    sqlite3.connect(tmp_path / "other").execute("CREATE TABLE t (a)")
    desk.history.connection.execute("PRAGMA user_version = 99")
    for name, cause in [
        ("text", "not a database"),
        ("other", "not a platevision"),
        ("data/history.sqlite", "version 99"),
    ]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            connect(tmp_path / name, create=True)


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"])
def test_a_lost_database_is_not_replaced_in_silence(tmp_path, lose):
    History(tmp_path).close()
    KeyFrames(tmp_path, HistoryConfig(keep_free_gb=0)).save(1, b"picture", ".jpg")
    lose(tmp_path / "history.sqlite")
    with pytest.raises(InputError, match="is missing or empty"):
        History(tmp_path)


def test_a_damaged_record_is_named(desk, piece):
    desk.roll(piece)
    desk.history.connection.execute("UPDATE piece_records SET record = replace(record, 'contour_mm', 'c0ntour_mm')")
    with pytest.raises(InputError, match=r"history\.sqlite: the record .*P0.* is damaged"):
        reading.learnable_pieces(desk.folder)
