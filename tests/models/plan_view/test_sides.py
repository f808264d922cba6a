"""The sizing profile: what it shares with the broadsiding profile, and what it must leave alone."""

import csv
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from platevision import Controller, InputError
from platevision.cli import plan_view as commands
from platevision.core.profiles import SETTING_COLUMNS, ThicknessProfile
from platevision.files.limits import LimitsFile
from platevision.files.yaml_files import write_yaml
from platevision.models.bundles import load_bundle
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import KIND, Details
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.storage import packed, posterior_arrays
from platevision.models.plan_view.estimator.window import Sighted
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.outlook import CoupledOutlook, Outlook
from platevision.models.plan_view.shapes import MODES_FROM_HALF, lanes_less_mean_mm, mean_loss_mm, width_halves
from platevision.models.plan_view.training.sides import fit_sides
from platevision.models.plan_view.training.train import train
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, EXAMPLE_LIMITS, RollingMill
from platevision.tables.pieces import width_columns, write_pieces
from tests.models.plan_view.shifts import row_of, settings_of

MILL = RollingMill(has_sizing=True)
VERSION1_BUNDLE = Path(__file__).parents[2] / "stored/version1/bundle"


@pytest.fixture(scope="module")
def pieces(made_once):
    rolled = made_once("with sides", lambda _: MILL.history(130, np.random.default_rng(0)))
    return [replace(piece, time_s=120.0 * number) for number, piece in enumerate(rolled)]


@pytest.fixture(scope="module")
def bundle(made_once, pieces):
    return made_once(
        "sides", lambda folder: train(pieces[:100], EXAMPLE_LIMITS, folder, report=False, quick=True) and folder
    )


@pytest.fixture(scope="module")
def slabs(pieces):
    """One of each product in the history, on the mill's table."""
    products = {piece.slab: piece for piece in pieces[:100]}.values()
    return [replace(piece, profiles=MILL.table(piece.slab), time_s=None) for piece in products]


def taught(pieces, limits=EXAMPLE_LIMITS):
    controller = Controller(limits, None)
    for place, piece in enumerate(pieces):
        controller.learn(piece.piece_id, Sighted(piece, place, place + 0.5))
    return controller


def stored(controller):
    return [packed(posterior_arrays(each)) for each in controller.posteriors.values()]


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("taper_mm", [0, 6])
def test_the_loss_of_two_halves_is_the_mean_width_less_the_least(taper_mm):
    along = np.linspace(-1, 1, 101)
    widths_mm = 2500 - 20 * along**4 + taper_mm * along**3
    lanes_mm = lanes_less_mean_mm(width_halves([widths_mm]) @ MODES_FROM_HALF, "sizing")
    expected_mm = np.trapezoid(widths_mm) / 100 - widths_mm.min()
    assert mean_loss_mm(lanes_mm, "sizing")[0] == pytest.approx(expected_mm, abs=0.05)


def test_from_nothing_it_saves_at_the_sides_and_the_ends_within_the_limits():
    controller, rng, losses_mm2 = Controller(EXAMPLE_LIMITS, None), np.random.default_rng(0), []
    spool = next(
        each for each in MILL.schedule(rng, "S") if 1.2 < each.slab.width_ratio < 1.22 and each.slab.length_ratio > 10
    )
    for number in range(24):
        piece = slab = replace(spool, piece_id=f"S{number}", time_s=120.0 * number)
        advice = controller.advise(row_of(slab))
        assert number or (advice["sizing_declined"] and advice["sizing_reason"] == "no widths have been measured yet")
        for name, limits in EXAMPLE_LIMITS.items():
            piece = piece.with_profile(name, settings_of(advice, name))
            assert not limits.violations(piece.profiles[name], slab.profiles[name], slab.slab.span_mm(name))
        controller.observe(row_of(MILL.roll(piece, rng, 0.3)))
        losses_mm2 += [MILL.expected_losses_mm2(piece)] if number in (0, 21, 22, 23) else []
    assert (np.mean(losses_mm2[1:], axis=0) < 0.9 * np.array(losses_mm2[0])).all()
    assert piece.profiles["sizing"].height_mm < spool.profiles["sizing"].height_mm


def test_a_mill_with_no_sizing_limits_ignores_sizing_settings_and_widths(pieces):
    told, untold = Controller(ENDS_ONLY_LIMITS, None), Controller(ENDS_ONLY_LIMITS, None)
    for piece in pieces[:4]:
        told.observe(row_of(piece) | {"Dh_s": "none of its business"})
        untold.observe(row_of(piece.without_sides()))
    advice = told.advise(row_of(pieces[4]))
    assert advice == untold.advise(row_of(pieces[4].without_sides())) and not advice["declined"]
    assert list(advice) == [
        "piece_id",
        *SETTING_COLUMNS["broadsiding"],
        "declined",
        "reason",
        "exploring",
        "saving_percent",
    ]
    assert stored(taught(pieces[:4], ENDS_ONLY_LIMITS)) == stored(taught([each.without_sides() for each in pieces[:4]]))


def test_each_piece_teaches_what_it_can_and_a_restart_loses_nothing(pieces, tmp_path):
    controller = Controller(EXAMPLE_LIMITS, tmp_path)
    controller.advise(row_of(pieces[0]))
    controller.observe(row_of(replace(pieces[0], finished=None, widths_mm=None)))
    controller.observe(row_of(replace(pieces[1], intermediate=None, finished=None)))
    controller.observe(row_of(replace(pieces[2], mid_widths_mm=None, widths_mm=None)))
    controller.observe(row_of(replace(pieces[3], profiles={"broadsiding": pieces[3].broadsiding})))
    controller.observe(row_of(replace(pieces[0].without_sides(), widths_mm=pieces[0].widths_mm)))  # the rest is kept
    counts = {name: (each.pieces, each.finished_pieces) for name, each in controller.posteriors.items()}
    assert counts == {"sizing": (2, 2), "broadsiding": (3, 3)}
    restarted = Controller(EXAMPLE_LIMITS, tmp_path)
    assert stored(restarted) == stored(controller) and restarted.memory().notes == controller.memory().notes


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"L2_s": 50}, "L2_s is 50"),
        ({"width_7": 240}, r"one of width_\* is 240"),
        ({"mid_width_7": "wide"}, "not a number"),
        ({"Mid_thk": None, "mid_head_1": None}, "no usable Mid_thk"),
    ],
)
def test_impossible_sides_are_refused_by_name(pieces, changes, problem):
    with pytest.raises(InputError, match=problem):
        Controller(EXAMPLE_LIMITS, None).observe(row_of(pieces[0]) | changes)


@pytest.mark.parametrize(("field", "name"), [("widths_mm", "width_"), ("mid_widths_mm", "mid_width_")])
def test_widths_that_slipped_by_a_row_are_refused(pieces, tmp_path, field, name):
    slipped = [replace(piece, **{field: getattr(later, field)}) for piece, later in itertools.pairwise(pieces)]
    with pytest.raises(InputError, match=rf": {name}\* fit the plate that stands 1 row later"):
        train(slipped, EXAMPLE_LIMITS, tmp_path, report=False, quick=True)


def test_an_unknown_or_impossible_profile_stops_only_the_advice_that_rests_on_it(pieces):
    controller, row = (
        taught(pieces[:6]),
        row_of(replace(pieces[5], piece_id="next", profiles=MILL.table(pieces[5].slab))),
    )
    unknown, impossible = (controller.advise(row | changes) for changes in ({"Dh_s": None}, {"Dh_s": 90}))
    assert unknown["sizing_declined"] and unknown["Dh_s"] is None and "lacks one of" in unknown["sizing_reason"]
    assert impossible["sizing_declined"] and impossible["Dh_s"] == 90
    assert settings_of(unknown) == settings_of(impossible) and not unknown["declined"]
    assert "Dh_b is 90" in controller.advise(row | {"Dh_b": 90})["sizing_reason"]


def test_a_reversed_sizing_pass_is_found_and_the_ends_go_on(pieces):
    mill, rng = replace(MILL, sizing_response_drift=-1), np.random.default_rng(0)
    controller = taught([mill.roll(replace(piece, mid_thickness_mm=None), rng, 0.3) for piece in pieces[:20]])
    assert {name: each.name for name, each in controller.faults.items()} == {"sizing": "settings_reversed"}
    slab = replace(pieces[19], profiles=MILL.table(pieces[19].slab))
    sizing = controller.recommend(slab, profiled_pass="sizing")
    assert sizing.exploring or "sizing settings seem to have the wrong sign" in sizing.reason
    assert not controller.recommend(slab).declined


def test_sizing_that_is_rolled_but_reported_as_the_mills_own_is_found(pieces):
    rng, echoed = np.random.default_rng(0), []
    for piece in pieces[:20]:
        own = MILL.sizing_settings(piece.slab)
        sent = replace(own, height_mm=own.height_mm + rng.uniform(-2, 2))
        rolled = MILL.roll(piece.with_profile("sizing", sent), rng, 0.3).with_profile("sizing", own)
        echoed.append(replace(rolled, own={"sizing": own}, sent={"sizing": sent}))
    assert {name: each.name for name, each in taught(echoed).faults.items()} == {"sizing": "applied_echoed"}


def test_a_bundle_advises_both_profiles_and_expects_about_what_they_save(bundle, slabs):
    model = PlanViewModel.load(bundle)
    assert model.readiness.ready and model.sizing_readiness.ready
    answers = model.recommend_passes(slabs, history_age_s=0)
    advised = [{name: each.settings for name, each in both.items()} for both in answers]
    own_mm2 = np.sum([MILL.expected_losses_mm2(slab) for slab in slabs], axis=0)
    saved_mm2 = own_mm2 - np.sum(list(map(MILL.expected_losses_mm2, slabs, advised)), axis=0)
    assert (saved_mm2 > 0.2 * own_mm2).all() and min(each["sizing"].height_mm for each in advised) < 0
    expected_mm2 = sum(each.expected_saving_mm2 for both in answers for each in both.values())
    assert expected_mm2 == pytest.approx(saved_mm2.sum(), rel=0.3)


def test_it_learns_what_the_broadsiding_profile_does_to_the_sides(bundle, slabs):
    """On a barrel, where more of it makes the side loss grow in proportion."""
    posterior, slab = (
        PlanViewModel.load(bundle).learned["sizing"].posterior,
        max(slabs, key=lambda s: s.slab.width_ratio),
    )
    slab = slab.with_profile("sizing", ThicknessProfile(140, 500, 0, 0))
    both = [slab.with_profile("broadsiding", replace(slab.broadsiding, height_mm=mm)) for mm in (2, 6)]
    coupled = CoupledOutlook([slab], Batch.of([slab], "sizing"), posterior, Leftover())
    expected_mm2 = coupled.expected_loss_mm2(Batch.of(both).settings[None])[0]
    true_mm2 = [MILL.expected_losses_mm2(each)[1] for each in both]
    assert np.diff(expected_mm2) == pytest.approx(np.diff(true_mm2), rel=0.5)
    direct = Outlook(both, batch := Batch.of(both, "sizing"), posterior, Leftover())
    assert direct.expected_loss_mm2(batch.settings[:, None])[:, 0] == pytest.approx(expected_mm2, rel=0.02)


def test_an_unreported_profile_is_taken_for_the_usual_one_and_not_for_none(bundle, slabs):
    posterior, slab = (
        PlanViewModel.load(bundle).learned["sizing"].posterior,
        max(slabs, key=lambda s: s.slab.width_ratio),
    )
    flat = ThicknessProfile(140, 500, 0, 0)
    others = [{}, {"broadsiding": ThicknessProfile(100, 420, 4.2, 0)}, {"broadsiding": flat}]
    cases = [replace(slab, profiles={"sizing": flat, **other}) for other in others]
    outlook = Outlook(cases, batch := Batch.of(cases, "sizing"), posterior, Leftover())
    unknown, usual, none = outlook.expected_loss_mm2(batch.settings[:, None])[:, 0]
    assert abs(unknown - usual) < abs(unknown - none) / 2


def test_the_commands_write_both_profiles_and_the_finished_widths(bundle, pieces, tmp_path, capsys):
    write_pieces(table := tmp_path / "in.csv", [*pieces[100:], replace(pieces[0], mid_widths_mm=None)])
    commands.predict(bundle, table, out := tmp_path / "out.csv")
    *rows, without = rows_of(out)
    widths_mm, margins_mm = (
        np.array([[row[name] for name in width_columns(each)] for row in rows], float) for each in ("", "margin_")
    )
    errors_mm = np.abs(widths_mm - [piece.widths_mm for piece in pieces[100:]])
    assert errors_mm.mean() < 1.5 and 0.8 < np.mean(errors_mm <= margins_mm) < 0.99
    assert without["width_1"] == "" and without["head_1"]

    write_pieces(table, [pieces[99], pieces[98].without_sides()])
    write_pieces(recent := tmp_path / "recent.csv", pieces[96:98])
    commands.recommend(bundle, table, out, recent)
    assert capsys.readouterr().out.endswith(" m2 of crop and side loss\n")
    advised, unknown = rows_of(out)
    assert "less side loss, from history and the last 2 pieces" in advised["sizing_reason"]
    assert float(advised["sizing_curve_at_7"]) == pieces[99].slab.length_mm
    assert (unknown["Dh_s"], unknown["sizing_declined"]) == ("", "1")

    for limits, has_sizing in ((EXAMPLE_LIMITS, True), (ENDS_ONLY_LIMITS, False)):
        write_yaml(path := tmp_path / "limits.yaml", LimitsFile.of(limits).model_dump(mode="json"))
        commands.recommend(bundle, table, out, limits=path)
        assert ("Dh_s" in rows_of(out)[0]) == has_sizing
        commands.trials(table, path, out)
        assert (rows_of(out)[0].get("Dh_s") != rows_of(out)[0].get("own_Dh_s")) == has_sizing


def test_sides_that_cannot_be_learned_are_left_out_and_counted(pieces):
    spoiled = [replace(pieces[0], widths_mm=pieces[0].widths_mm / 10), pieces[1].without_sides(), *pieces[2:30]]
    sides, notes = fit_sides(spoiled, EXAMPLE_LIMITS, Controller(EXAMPLE_LIMITS, None).posterior.conventions, print)
    assert sides is None and notes == [
        "1 left out for the sides: the widths or Mid_thk are impossible for the plate.",
        "1 left out for the sides: no widths.",
        "The sides need 60 usable pieces, but there are 28.",
    ]


def test_sides_that_were_last_seen_long_before_the_historys_end_count_as_old(bundle, pieces, slabs):
    conventions = PlanViewModel.load(bundle).conventions
    later = [replace(piece.without_sides(), piece_id=f"L{piece.piece_id}") for piece in pieces[:100]]
    sides, notes = fit_sides(pieces[:60] + later, EXAMPLE_LIMITS, conventions, print)
    assert sides is None and "None of the latest 100" in notes[-1]
    loaded = load_bundle(bundle, KIND, Details)
    loaded.manifest.details.history_until_s += 50 * 3600
    (answers,) = PlanViewModel(loaded).recommend_passes(slabs[:1], history_age_s=0)
    assert answers["sizing"].reason.endswith("50 h old") and answers["broadsiding"].reason.endswith("history alone")


def test_a_bundle_without_sides_declines_sizing_and_leaves_what_was_learned_of_them(bundle, pieces, slabs):
    controller, old = taught(pieces[:40]), PlanViewModel.load(VERSION1_BUNDLE)
    learned = controller.posteriors["sizing"]
    controller.use(old, 0, ())
    assert controller.posteriors["sizing"] is learned and old.predict(pieces[:1])[0].widths is None
    for slab in itertools.islice(slabs, 4):
        fixed = controller.recommend(slab, is_learning=False, profiled_pass="sizing")
        assert fixed.declined and fixed.settings == slab.profiles["sizing"] and "nothing of the sides" in fixed.reason
    assert "from 40 pieces" in controller.recommend(pieces[39], profiled_pass="sizing").reason
    controller.use(PlanViewModel.load(bundle), pieces[99].time_s, ())
    assert controller.posteriors["sizing"].pieces == 100 and controller.predict(pieces[100]).widths
