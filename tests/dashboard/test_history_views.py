"""Trends, searches, alarms and the report, on a history that the service's own decisions wrote."""

import random
import re
from dataclasses import replace
from datetime import datetime
from itertools import cycle

import numpy as np
import pytest

from platevision.core.contours import symmetry_ratio
from platevision.core.pieces import Ends
from platevision.edge.dashboard.pieces import describe_piece, search
from platevision.edge.history.reading import ALL_TIME
from platevision.edge.results import columns as columns_module
from platevision.edge.results.columns import ColumnCache, read_columns
from platevision.edge.results.trends import trends
from platevision.edge.service.quality import QualityWatch
from platevision.simulator.level2 import slab_order
from tests.service import plant


def rolled(count, prefix="P"):
    return plant.MILL.history(count, np.random.default_rng(4), prefix=prefix)


def test_the_cache_follows_new_changed_and_removed_pieces(desk, monkeypatch):
    connection, (first, second, third, fourth) = desk.history.connection, rolled(4)
    cache = ColumnCache(connection)

    def assert_current():
        np.testing.assert_equal(
            *(
                {name: np.sort(values) for name, values in columns.items()}
                for columns in (cache.within(ALL_TIME), read_columns(connection, ALL_TIME))
            )
        )

    assert_current()
    for step in (lambda: desk.request(first), lambda: desk.roll(second), lambda: desk.roll(first)):
        step()
        assert_current()
    connection.execute("DELETE FROM pieces WHERE piece_id = ?", [first.piece_id])
    desk.roll(third)
    assert_current()
    assert not cache.is_partial
    desk.request(replace(first, piece_id="between"))
    desk.request(replace(first, piece_id="last"))
    assert_current()
    connection.execute("DELETE FROM pieces WHERE piece_id = 'between'")
    assert_current()
    monkeypatch.setattr(columns_module, "KEPT_PIECES", 2)
    desk.roll(fourth)
    assert (sorted(cache.within(ALL_TIME)["id"]), cache.is_partial) == ([5, 6], True)
    connection.execute("DELETE FROM pieces")
    connection.execute("DELETE FROM ends")
    assert_current()
    assert connection.execute("SELECT sum(count) FROM end_counts").fetchone() == (0,)


def test_trends_agree_with_plain_sql(desk):
    connection = desk.history.connection
    for piece in rolled(6):
        desk.roll(piece)
        desk.wait(1800)
    desk.request(rolled(1, "U")[0])
    hour = desk.now.wall_s // 3600
    counts = [(hour, "hidden", 3), (hour - 1, "hidden", 2), (hour - 9, "hidden", 7), (hour, "repeat", 5)]
    connection.executemany("INSERT INTO end_counts VALUES (?, 'roughing', ?, ?)", counts)
    period = (desk.now.wall_s - 3 * 1900, desk.now.wall_s + 1)
    trend = trends(connection, ColumnCache(connection).within(period), period)
    crops_kg = [kg for (kg,) in connection.execute("SELECT crop_kg FROM pieces WHERE id BETWEEN 4 AND 6")]
    assert (trend.pieces, trend.measured) == (4, 3)
    assert trend.crop_tonnes == pytest.approx(sum(crops_kg) / 1000)
    assert [kg for kg in trend.series["crop_kg"] if np.isfinite(kg)] == pytest.approx(crops_kg, abs=1e-3)
    assert [(each.code, each.count) for each in trend.refusals] == [("roughing.hidden", 5)]


def test_a_search_finds_any_part_of_an_id_literally_and_its_ending_first(desk, piece):
    connection, statements = desk.history.connection, []
    for piece_id in ("S00117", "S01170", "S10117", "A%1", "A_1", "AB1"):
        desk.request(replace(piece, piece_id=piece_id))
        desk.wait(100)

    def found(text, period=(0, 2e9)):
        return [piece["piece_id"] for piece in search(connection, text, period)["pieces"]]

    connection.set_trace_callback(statements.append)
    assert found("117") == ["S00117", "S10117", "S01170"]
    assert (found("a%"), found("_"), found("\\")) == (["A%1"], ["A_1"], [])
    assert found("s", (0, desk.now.wall_s - 450)) == ["S01170", "S00117"]
    assert found("", (desk.now.wall_s - 250, 2e9)) == ["AB1", "A_1"]
    connection.set_trace_callback(None)
    plans = [step[-1] for statement in statements for step in connection.execute(f"EXPLAIN QUERY PLAN {statement}")]
    assert plans and all("USING INDEX" in plan for plan in plans), plans


def test_a_turned_piece_shows_the_same_steel_as_its_head_at_both_cameras(desk):
    (piece,) = rolled(1)
    desk.request(piece)
    desk.see(piece, "roughing")
    turned = replace(piece, finished=Ends(piece.finished.tail_mm[::-1], piece.finished.head_mm[::-1]))
    desk.see(turned, "finishing", turned_deg=180)
    head = describe_piece(desk.history.connection, 1)["ends"]["head"]
    assert head["finished"]["contour_mm"] == pytest.approx(piece.finished.head_mm, abs=0.01)
    ratio = float(symmetry_ratio(piece.finished.head_mm))
    assert head["finished"]["symmetry_ratio"] == pytest.approx(ratio, abs=0.002) != 1 / ratio


def test_the_proof_keeps_the_sizes_that_a_slab_had_at_its_draw(desk):
    (piece,) = rolled(1)
    desk.change(hold_out_share=0.5)
    desk.request(piece)
    desk.request(replace(piece, slab=replace(piece.slab, target_thickness_mm=40)))
    assert desk.record(piece).slab.target_thickness_mm == 40
    assert read_columns(desk.history.connection, ALL_TIME)["plate_thickness_mm"] == pytest.approx(
        [piece.slab.target_thickness_mm]
    )


def test_drift_and_lasting_asymmetry_raise_alarms_that_clear_again(desk):
    watch, pieces = QualityWatch(), iter(rolled(90))

    def alarms_after(count, change=lambda piece: piece):
        for _ in range(count):
            desk.roll(change(next(pieces)))
        return [alarm.name for alarm in watch.alarms(desk.line.latest.values(), desk.model.bundle_id)]

    def drifted(piece):
        return replace(piece, finished=Ends(2 * piece.finished.head_mm, 2 * piece.finished.tail_mm))

    assert alarms_after(25) == []
    assert alarms_after(5, drifted) == []
    assert alarms_after(12, drifted) == ["model_drift"]
    assert watch.alarms(desk.line.latest.values(), "another model") == []
    assert alarms_after(20) == []

    def leaning(record, ratio):
        ends = [
            replace(
                end, attribution=replace(end.attribution, shape=replace(end.attribution.shape, symmetry_ratio=ratio))
            )
            if end.end == "tail"
            else end
            for end in record.ends
        ]
        return replace(record, ends=ends)

    def problems(*ratios):
        return [
            alarm.problem
            for alarm in QualityWatch().alarms(map(leaning, desk.line.latest.values(), cycle(ratios)), None)
        ]

    assert problems(0.7, 1.4) == []
    assert problems(0.7) == ["20 of the last 20 tails have more crop on the -y side"]


def test_the_report_covers_a_shift_or_a_range_in_one_file(desk, platevision, tmp_path):
    desk.change(hold_out_share=0.5)
    desk.line.draw, rng = random.Random(1).random, np.random.default_rng(2)
    start = f"{datetime.fromtimestamp(desk.now.wall_s):%Y-%m-%d %H:%M}"
    for number in range(60):
        order = plant.MILL.order(rng, f"P{number}")
        desk.roll(plant.MILL.roll(order.with_profile("broadsiding", desk.request(order).settings), rng))
        desk.wait(300)
    config, output = plant.write_config(tmp_path), tmp_path / "shift.html"
    assert "lost less crop" in platevision("report", config, "--shift", start, "-o", output).stdout
    html = output.read_text()
    assert "95% interval" in html and "data:image/svg+xml" in html and "http" not in html.replace("http-equiv", "")
    hour = platevision("report", config, "--since", start, "--hours", 1, "-o", output).stdout
    assert "Too few plates" in hour and sum(map(int, re.findall(r"(\d+) (?:advised|held out)", hour))) == 12
    assert "nothing to compare" in platevision("report", config, "--until", "2001-01-01", "-o", output).stdout
    backwards = ["--since", "2002-01-01", "--until", "2001-01-01"]
    assert "must lie before" in platevision("report", config, *backwards, "-o", output, exit_code=2).stderr
    for far_off in (["--since", "0001-01-01"], ["--shift", "9999-12-31 22:00"]):
        assert "give a year from" in platevision("report", config, *far_off, "-o", output, exit_code=2).stderr
    assert "ends in .html" in platevision("report", config, "-o", config, exit_code=2).stderr


def test_a_piece_shows_its_order_its_own_curve_and_an_end_that_is_off_its_width(desk, piece):
    desk.change(limits={"broadsiding": replace(desk.conditions.limits["broadsiding"], addition="added_at_ends")})
    sent = desk.send(slab_order(piece, grade="S355", trim_mm=40.0, mill_edge=False, ordered_width_mm=2300.0))
    head, _ = desk.see(piece, "roughing", width_mm=2400.0)
    desk.line.take_ends([replace(head, attribution=replace(head.attribution, off_width=True))], desk.now)
    desk.change(limits={"broadsiding": replace(desk.conditions.limits["broadsiding"], addition="centre_dip")})
    shown = describe_piece(desk.history.connection, 1)
    assert (shown["order"].grade, shown["route"], shown["trim_mm"]) == ("S355", "broadsided", 40)
    drawn = shown["settings"]["proposed" if sent.valid else "own"]
    assert [mm for _, mm in drawn["curve"]] == pytest.approx(sent.curve_thickness_mm, abs=1e-4)
    assert drawn["curve"][0][1] == drawn["height_mm"] + drawn["addition_mm"] > drawn["height_mm"]
    ends = [end["intermediate"] for end in shown["ends"].values()]
    assert [(end["off_width"], end["expected_width_mm"]) for end in ends] == [(True, 2400), (False, 2400)]


def test_a_straight_piece_shows_no_curve_and_no_prediction(desk, piece):
    desk.send(slab_order(piece, route="straight"))
    desk.roll(piece)
    shown = describe_piece(desk.history.connection, 1)
    assert "rolled straight" in shown["settings"]["unadvised"] and shown["settings"]["own"]["curve"] == []
    assert shown["ends"]["head"]["finished"] and shown["ends"]["head"]["predicted"] is None
    means = trends(desk.history.connection, read_columns(desk.history.connection, ALL_TIME), ALL_TIME).means
    assert np.isnan(means["other_crop_kg"]) and means["unprofiled_crop_kg"] == pytest.approx(shown["crop_kg"], 1e-4)


@pytest.fixture
def piece():
    return plant.rolled_pieces(1)[0]
