import csv
import html
import re
import time
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from platevision.core.contours import irregular_area_mm2, symmetric
from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.core.profiles import ThicknessProfile
from platevision.files.limits import LimitsFile
from platevision.files.yaml_files import write_yaml
from platevision.models.plan_view.model import PlanViewModel
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, RollingMill
from platevision.tables.pieces import read_pieces, write_pieces
from tests.service.desk import Desk
from tests.tables.workbooks import save_workbook


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scaled(piece, factor):
    return replace(piece, intermediate=Ends(factor * piece.intermediate.head_mm, factor * piece.intermediate.tail_mm))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, platevision, history, new_pieces):
    folder = tmp_path_factory.mktemp("commands")
    write_pieces(folder / "history.csv", history[:200])
    write_pieces(folder / "new.csv", new_pieces[:12])
    write_yaml(folder / "limits.yaml", LimitsFile.of(ENDS_ONLY_LIMITS).model_dump(mode="json"))
    result = platevision("train", "history.csv", "--limits", "limits.yaml", "-o", "model", cwd=folder)
    (folder / "printed.txt").write_text(result.stdout)
    return folder


def test_the_report_compares_models_and_says_that_it_is_simulated(folder):
    report = (folder / "model/report.html").read_text(encoding="utf-8")
    for words in (
        "simulated pieces",
        "linear path alone",
        "Extreme learning",
        "Ridge",
        "thickness ratio",
    ):
        assert words in report
    assert report.count("data:image/svg+xml") == 3
    assert "without BWO" not in report


def opening_of(bundle):
    """The report's text, as far as the first of its figures."""
    report = (bundle / "report.html").read_text(encoding="utf-8")
    return " ".join(
        html.unescape(re.sub("<[^>]*>", " ", report[report.index("<body") :].split("Mean error")[0])).split()
    )


def test_train_and_its_report_open_with_the_verdict_and_name_the_model(folder):
    verdict, next_step, named, _ = (folder / "printed.txt").read_text().splitlines()
    model = PlanViewModel.load(folder / "model")
    assert verdict.startswith("Ready: finished contours are") and "slab and settings predict" in verdict
    assert next_step.startswith("Next step: Give it to the service")
    day = re.fullmatch(rf"Model {model.bundle_id} learned from 200 pieces of history\.csv on (.*)\.", named)[1]
    assert datetime.fromisoformat(day).timestamp() == pytest.approx(model.trained_at_s, abs=26 * 3600)
    heading = rf"Plan-view model {model.bundle_id} Trained on 20\d\d-\d\d-\d\d at .* from history\.csv\. Verdict "
    assert re.match(heading + re.escape(f"{verdict} {next_step}"), opening_of(folder / "model"))
    assert "to crop" in (folder / "model/report.html").read_text(encoding="utf-8")


def test_a_model_that_is_not_ready_says_why_and_promises_nothing(folder, platevision, history, tmp_path):
    # The finishing camera was knocked shortly before the history ends.
    bend_mm = 200 * np.linspace(-1, 1, 101) ** 2
    bent = [
        replace(p, finished=Ends(p.finished.head_mm + bend_mm, p.finished.tail_mm + bend_mm)) for p in history[90:100]
    ]
    write_pieces(tmp_path / "history.csv", history[:90] + bent)
    result = platevision("train", "history.csv", "--limits", folder / "limits.yaml", "-o", "model", cwd=tmp_path)
    verdict, next_step, *_ = result.stdout.splitlines()
    assert re.match(r"Not ready: .*mm off, over 10 mm; their 90% intervals hold \d+% of points, far too few", verdict)
    assert next_step.startswith("Next step: ") and next_step.endswith("train again.")
    assert f"Verdict {verdict} {next_step}" in opening_of(tmp_path / "model")
    report = (tmp_path / "model/report.html").read_text(encoding="utf-8")
    assert "promises no saving" in report and "to crop" not in report
    result = platevision("recommend", "model", folder / "new.csv", "-o", "out.csv", cwd=tmp_path)
    assert verdict in result.stderr and "expected saving 0.0 m2" in result.stdout
    assert all(row["reason"].startswith("the model is not ready") for row in rows_of(tmp_path / "out.csv"))


def test_predict_answers_every_row_even_those_with_gaps_or_absurd_values(folder, platevision, new_pieces):
    good, other = replace(new_pieces[0], piece_id="007"), new_pieces[1]
    faulty = [
        replace(other, intermediate=None),
        replace(other, mid_thickness_mm=1e200),
        scaled(other, 0),
        scaled(other, 1e36),
    ]
    write_pieces(folder / "gap.csv", [good, *faulty])
    platevision("predict", "model", "gap.csv", "-o", "predicted.csv", cwd=folder, exit_code=1)
    whole, *gaps = rows_of(folder / "predicted.csv")
    assert whole["piece_id"] == "007"
    assert float(whole["Sh_low"]) < float(whole["Sh"]) < float(whole["Sh_high"])
    truth_mm2 = irregular_area_mm2(symmetric(good.finished.head_mm), good.slab.plate_width_mm)
    assert float(whole["Sh"]) == pytest.approx(truth_mm2, abs=8 * good.slab.plate_width_mm)
    assert [(gap["Sh"], gap["warning"][:13]) for gap in gaps] == [("", "not predicted")] * 4


def test_recommend_uses_recent_pieces_and_declines_without_failing(folder, platevision, new_pieces):
    strange = replace(new_pieces[0], slab=replace(new_pieces[0].slab, length_mm=9000))
    write_pieces(folder / "slabs.csv", [strange, new_pieces[1]])
    result = platevision("recommend", "model", "slabs.csv", "-o", "settings.csv", "--recent", "new.csv", cwd=folder)
    declined, changed = rows_of(folder / "settings.csv")
    assert (declined["declined"], float(declined["Dh_b"])) == ("1", strange.broadsiding.height_mm)
    assert "Plt_len" in declined["reason"]
    assert "the last 12 pieces" in changed["reason"]
    assert changed["curve_extra_1"] == changed["Dh_b"]
    assert "simulated" in result.stderr


def test_tables_with_times_are_learned_and_followed_in_rolling_order(folder, platevision, history, tmp_path):
    def timed(pieces):
        return [replace(piece, time_s=time.time() + 2 * (index - len(pieces))) for index, piece in enumerate(pieces)]

    def advice(model, *options):
        platevision("recommend", model, "new.csv", "-o", tmp_path / "out.csv", *options, cwd=folder)
        return rows_of(tmp_path / "out.csv")

    write_pieces(tmp_path / "history.csv", timed(history[:200])[::-1])
    platevision("train", tmp_path / "history.csv", "--limits", "limits.yaml", "-o", tmp_path / "model", cwd=folder)
    recent = history[-30:] + RollingMill(tongue_drift=0.7).history(12, np.random.default_rng(0), prefix="D")
    write_pieces(tmp_path / "forwards.csv", recent)
    write_pieces(tmp_path / "backwards.csv", timed(recent)[::-1])
    in_order = advice("model", "--recent", tmp_path / "forwards.csv")
    assert advice(tmp_path / "model", "--recent", tmp_path / "backwards.csv") == in_order

    last_week = [replace(piece, time_s=piece.time_s - 7 * 86_400) for piece in timed(recent)]
    write_pieces(tmp_path / "stale.csv", [*last_week[:-1], replace(last_week[-1], time_s=None)])
    assert any("the newest 168 h old" in row["reason"] for row in advice("model", "--recent", tmp_path / "stale.csv"))


def test_predict_refuses_contours_in_cm(folder, platevision, new_pieces, tmp_path):
    write_pieces(tmp_path / "in.csv", [scaled(piece, 0.1) for piece in new_pieces[:9]])
    result = platevision("predict", folder / "model", "in.csv", "-o", "out.csv", cwd=tmp_path, exit_code=2)
    assert "if ten times as long" in result.stderr and not (tmp_path / "out.csv").exists()


def test_a_table_may_mix_trims_and_routes(folder, platevision, new_pieces, tmp_path):
    odd = ThicknessProfile(1, 2, 0.01, 0)  # as a Level 2 may leave in the settings of a pass that does not exist
    straight = [replace(piece, stated_route="straight").with_profile("broadsiding", odd) for piece in new_pieces[2:9]]
    write_pieces(
        tmp_path / "in.csv", [replace(new_pieces[0], trim_mm=0.0), replace(new_pieces[1], trim_mm=60.0), *straight]
    )

    def run(*command):
        platevision(*command, "-o", "out.csv", cwd=tmp_path)
        return rows_of(tmp_path / "out.csv")

    predicted = run("predict", folder / "model", "in.csv")
    assert ["rolled straight" in row["warning"] for row in predicted] == [False] * 2 + [True] * 7
    for command in (
        ["recommend", folder / "model", "in.csv", "--recent", "in.csv"],
        ["trials", "in.csv", "--limits", folder / "limits.yaml"],
    ):
        rows = run(*command)
        assert {(row["L2_b"], row["Dh_b"]) for row in rows[2:]} == {("2.0", "0.01")}
        assert float(rows[0]["Dh_b"]) != new_pieces[0].broadsiding.height_mm


def test_slabs_and_recent_pieces_may_share_a_workbook(folder, platevision, tmp_path):
    rows = list(csv.reader((folder / "new.csv").read_text().splitlines()))
    book = save_workbook(tmp_path / "plan.xlsx", {"To roll": [row[:11] for row in rows[:3]], "Rolled": rows})
    command = ["recommend", folder / "model", book, "-o", tmp_path / "out.csv", "--sheet", "To roll", "--recent", book]
    assert "--recent-sheet" in platevision(*command, exit_code=2).stderr
    platevision(*command, "--recent-sheet", "Rolled")
    assert ["the last 12 pieces" in row["reason"] for row in rows_of(tmp_path / "out.csv")] == [True, True]


def test_a_slab_that_is_out_of_scale_gets_no_trial(folder, platevision, new_pieces, tmp_path):
    first, second, *others = new_pieces[:8]
    in_cm = first.with_profile("broadsiding", replace(first.broadsiding, height_mm=0.38))
    write_pieces(tmp_path / "in.csv", [in_cm, replace(second, slab=replace(second.slab, width_mm=16_000)), *others])
    result = platevision("trials", "in.csv", "--limits", folder / "limits.yaml", "-o", "out.csv", cwd=tmp_path)
    assert [row["Dh_b"] == row["own_Dh_b"] for row in rows_of(tmp_path / "out.csv")] == [True] * 2 + [False] * 6
    assert first.piece_id in result.stderr and second.piece_id in result.stderr


def test_trials_move_settings_both_ways(folder, platevision):
    platevision("trials", "new.csv", "--limits", "limits.yaml", "-o", "trials.csv", cwd=folder)
    assert {round(float(row["Dh_b"]) - float(row["own_Dh_b"]), 2) for row in rows_of(folder / "trials.csv")} == {
        -0.9,
        0.9,
    }


@pytest.mark.parametrize("output", ["./new.csv", "model/manifest.json"])
def test_an_input_is_not_overwritten(folder, platevision, output):
    result = platevision("recommend", "model", "new.csv", "-o", output, cwd=folder, exit_code=2)
    assert "is also an input" in result.stderr


def test_recent_pieces_without_contours_are_refused(folder, platevision, new_pieces):
    write_pieces(folder / "bare.csv", [replace(piece, intermediate=None, finished=None) for piece in new_pieces[:5]])
    result = platevision(
        "recommend", "model", "new.csv", "-o", "x.csv", "--recent", "bare.csv", cwd=folder, exit_code=2
    )
    assert "no piece has whole contours" in result.stderr


def test_contours_in_metres_are_refused(tmp_path, new_pieces):
    write_pieces(tmp_path / "metres.csv", [scaled(piece, 0.001) for piece in new_pieces[:5]])
    with pytest.raises(InputError, match=r"mid_head_.* in metres"):
        read_pieces(tmp_path / "metres.csv", "roughed")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("Plt_len", "Plt_len (m)", "Plt_len is in m"), (",100.0,", ",,", "line 2, column L1_b: a number is missing")],
)
def test_slabs_in_other_units_or_with_gaps_are_refused(folder, tmp_path, old, new, message):
    (tmp_path / "slabs.csv").write_text((folder / "new.csv").read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read_pieces(tmp_path / "slabs.csv", "slab")


def test_train_reads_the_database_of_a_running_service(folder, platevision, history, tmp_path):
    desk = Desk(tmp_path / "data", folder / "model")
    for piece in history[:64]:
        desk.roll(piece)
    result = platevision("train", desk.folder, "--limits", folder / "limits.yaml", "-o", tmp_path / "model")
    desk.history.close()
    assert "learned from 64 pieces" in result.stdout
