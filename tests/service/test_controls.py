import asyncio
import logging
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from platevision.core.errors import InputError
from platevision.edge.advice import registry
from platevision.edge.history.store import History
from platevision.edge.service import systemd
from platevision.edge.service.checks import check
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.controls import Controls
from platevision.models.plan_view import verdict
from tests.service import plant


@pytest.fixture
def start(tmp_path):
    with closing(History(tmp_path / "data")) as history:

        def start(without_steps=False, **keys):
            config = ServiceConfig.load(plant.write_config(tmp_path, **keys))
            if without_steps:
                config.limits.write_text("{L1_b: [0, 200], L2_b: [0, 900], Dh_b: [0, 9], G_b: [0, 2], max_slope: 1}")
            controls = Controls(config, history, simulated_mill=False)
            asyncio.run(controls.follow_changes())
            return controls

        yield start


def test_a_restart_keeps_the_operator_s_mode_until_the_file_is_edited(start):
    start(mode="closed_loop").set_mode("shadow", "operator")
    assert start(mode="closed_loop").mode == "shadow"
    assert start(mode="advisory").mode == "advisory"


def test_closed_loop_needs_a_step_limit_by_every_route(start):
    with pytest.raises(InputError, match="closed loop needs max_step"):
        start(without_steps=True, mode="closed_loop")
    with pytest.raises(InputError, match="closed loop needs max_step"):
        start(without_steps=True).set_mode("closed_loop", "operator")
    start().set_mode("closed_loop", "operator")
    assert start(without_steps=True).mode == "shadow"


def test_a_restart_does_not_undo_a_rollback(start, bundle):
    asyncio.run(start(model=str(bundle)).roll_back("operator"))
    assert start(model=str(bundle)).model is None


def test_a_rollback_never_leaves_the_mill_without_a_model(start, bundle, tmp_path, platevision):
    active = start(model=str(bundle), learning=False).model_id
    assert "switch to shadow" in platevision("model", "rollback", tmp_path / "config.yaml", exit_code=2).stderr
    assert start(model=str(bundle), learning=False).model_id == active


def test_training_into_the_configured_folder_changes_nothing(start, bundle, simulated_bundle, tmp_path, caplog):
    shutil.copytree(bundle, tmp_path / "model")
    controls = start(model="model")
    good = controls.model.bundle_id
    shutil.copytree(simulated_bundle, tmp_path / "model", dirs_exist_ok=True)
    assert start(model="model").model.bundle_id == good and "which is not active" in caplog.text
    asyncio.run(controls.activate(tmp_path / "model", "operator"))
    asyncio.run(controls.roll_back("operator"))
    for keys in ({"model": "model"}, {"model": str(tmp_path / "model"), "hold_out_share": 0.1}):
        assert start(**keys).model.bundle_id == findings(tmp_path)["model"].detail.split(";")[0] == good
    assert start(model=str(simulated_bundle)).model.simulated  # naming another folder is a choice


def test_a_history_with_no_note_of_the_file_keeps_its_choices(start, bundle, simulated_bundle):
    controls = start(mode="closed_loop", model=str(bundle))
    controls.set_mode("shadow", "operator")
    asyncio.run(controls.roll_back("operator"))
    controls._connection.execute("DELETE FROM facts WHERE name LIKE 'configured%'")
    controls = start(mode="closed_loop", model=str(simulated_bundle))
    assert (controls.mode, controls.model) == ("shadow", None)


def test_a_model_that_the_file_names_for_the_first_time_counts_with_no_note(start, bundle, simulated_bundle):
    controls = start()
    asyncio.run(controls.activate(simulated_bundle, "operator"))
    controls._connection.execute("DELETE FROM facts WHERE name LIKE 'configured%'")
    assert not start(model=str(bundle)).model.simulated


def test_an_edit_that_waited_for_a_restart_loses_to_a_later_choice(
    start, bundle, simulated_bundle, tmp_path, platevision
):
    controls, edited = start(mode="advisory"), {"mode": "closed_loop", "model": str(simulated_bundle)}
    config = plant.write_config(tmp_path, **edited)
    controls.set_mode("shadow", "operator")
    platevision("model", "activate", config, bundle)
    controls = start(**edited)
    assert (controls.mode, controls.model.simulated) == ("shadow", False)


def test_a_switch_to_shadow_on_a_full_disk_is_stored_once_there_is_room(start):
    controls = start(mode="closed_loop")
    controls._connection.execute("PRAGMA query_only = ON")
    with pytest.raises(InputError, match="the mode is shadow"):
        controls.set_mode("shadow", "operator")
    with pytest.raises(InputError, match="the mode stays shadow"):
        controls.set_mode("advisory", "operator")
    controls._connection.execute("PRAGMA query_only = OFF")
    controls.save_mode()
    assert start(mode="closed_loop").mode == "shadow"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"trim_mm": 0.025}, "trim_mm: .*not metres"), ({"tracking": {"width_tolerance_mm": 400}}, "width_tolerance_mm")],
)
def test_a_length_in_another_unit_is_refused(start, keys, cause):
    with pytest.raises(InputError, match=cause):
        start(**keys)


def findings(folder):
    return {finding.subject: finding for finding in check(ServiceConfig.load(folder / "config.yaml"), True)}


def test_check_tells_the_mode_and_model_that_will_really_run(start, bundle, simulated_bundle, tmp_path):
    controls = start(model=str(bundle))
    controls.set_mode("closed_loop", "operator")
    asyncio.run(controls.activate(simulated_bundle, "operator"))
    found = findings(tmp_path)
    assert found["mode"].detail == "closed_loop, set by operator"
    assert not found["model"].ok and "simulated" in found["model"].detail


def test_check_finds_damage_anywhere_in_the_database(tmp_path):
    plant.write_config(tmp_path)
    with closing(History(tmp_path / "data")) as history:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'piece_records'"
        (offset,) = history.connection.execute(query).fetchone()
    assert findings(tmp_path)["history"].ok
    with (tmp_path / "data" / "history.sqlite").open("r+b") as file:
        file.seek(offset)
        file.write(b"rot" * 100)
    assert not findings(tmp_path)["history"].ok


def test_a_damaged_bundle_is_named_and_the_service_goes_on(start, bundle, tmp_path):
    active = start(model=str(bundle)).model.bundle_id
    controls = start(model="nowhere")
    assert "nowhere" in controls.model_problem and controls.model.bundle_id == active
    next((tmp_path / "data" / "bundles" / active).glob("*.onnx")).write_bytes(b"rot")
    controls = start(model="nowhere")
    assert "is damaged" in controls.model_problem and controls.model is None
    assert start(model=str(bundle)).model.bundle_id == active


def test_a_person_s_choice_pins_the_model_until_it_is_released(start, bundle, simulated_bundle, tmp_path, platevision):
    def promoted(controls):
        active = registry.active_bundle(controls._connection, tmp_path / "data")
        return asyncio.run(controls.promote(simulated_bundle, active, "better"))

    assert (start().model_id, start().is_pinned) == ("constant-volume", False)
    assert findings(tmp_path)["model"].detail.startswith("none is needed")
    assert not promoted(start(model=str(bundle))) and "pinned" in findings(tmp_path)["model"].detail
    platevision("model", "release", tmp_path / "config.yaml")
    assert "pinned" not in findings(tmp_path)["model"].detail
    controls = start(model=str(bundle))
    assert promoted(controls) and not controls.is_pinned
    assert start(model=str(bundle)).model.simulated  # a restart does not undo it
    asyncio.run(controls.roll_back("operator"))
    assert not controls.model.simulated and not promoted(controls)
    log = platevision("model", "log", tmp_path / "config.yaml").stdout
    assert "the service (better)" in log and log.endswith(f"pins the model.\nActive model: {controls.model_id}\n")


def test_naming_the_promoted_model_in_the_file_pins_it(start, bundle):
    asyncio.run(start().promote(bundle, None, "better"))
    assert not start().is_pinned and start(model=str(bundle)).is_pinned


def test_a_model_that_is_not_ready_is_refused(start, unready_bundle, tmp_path, platevision):
    controls, why = start(model=str(unready_bundle)), "Not ready: the settings seem to have the wrong sign"
    assert why in controls.model_problem and controls.model_id is None
    assert not findings(tmp_path)["model"].ok and why in findings(tmp_path)["model"].detail
    assert why in platevision("model", "activate", tmp_path / "config.yaml", unready_bundle, exit_code=2).stderr
    assert registry.shelved_ids(tmp_path / "data") == [] and not registry.is_pinned(controls._connection)


def test_a_model_of_version_1_that_is_active_keeps_running_though_it_is_not_ready(start, tmp_path, monkeypatch):
    old = shutil.copytree(Path(__file__).parents[1] / "stored" / "version1" / "bundle", tmp_path / "old")
    active = start(model="old").model_id
    monkeypatch.setattr(verdict, "MOST_ERROR_MM", 0.1)  # a verdict that the earlier release did not have
    controls = start(model="old")
    assert (controls.model.bundle_id, controls.model_problem, controls.is_pinned) == (active, "", True)
    with pytest.raises(InputError, match="Not ready"):
        asyncio.run(controls.activate(old, "operator"))


def test_check_wants_a_model_only_if_learning_is_off(tmp_path):
    for learning in (True, False):
        plant.write_config(tmp_path, mode="advisory", learning=learning)
        assert findings(tmp_path)["model"].ok == learning


def test_a_model_for_another_trim_is_taken(start, bundle):
    controls = start(model=str(bundle), trim_mm=40)
    assert controls.model and not controls.model_problem


def test_no_key_allows_a_simulated_model(start, simulated_bundle):
    assert start(model=str(simulated_bundle)).usable_model is None
    with pytest.raises(InputError, match="simulated_mill: is not a known key"):
        start(simulated_mill=True)


@pytest.mark.parametrize(
    ("names", "cause"), [(["gantry"], "needs `stands`"), (["roughing", "finishing"], "same camera")]
)
def test_cameras_are_checked_together(start, names, cause):
    with pytest.raises(InputError, match=rf"line \d+: cameras: .*{cause}"):
        start(cameras={name: {"serial": "1", "calibration": "camera.yaml"} for name in names})


def test_a_peer_s_text_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "piece %s", "args": ("A\n<2>all is lost\x1b",), "levelname": "INFO"})
    assert systemd.LineFormatter().format(record).endswith(r"piece A\n<2>all is lost\x1b")
