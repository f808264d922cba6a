import json
import subprocess
import sys

import numpy as np
import pytest
from pydantic import BaseModel

from platevision.core.errors import InputError
from platevision.models.bundles import Manifest, load_bundle, write_bundle
from platevision.models.onnx_graphs import Graph


class Details(BaseModel):
    gain: float


def write(folder, gain=2.0):
    graph = Graph()
    network = graph.serialise(y=(graph.op("Mul", graph.input("x", ["rows", 1]), np.array([gain])), ["rows", 1]))
    scores = {"r_squared": np.nan}
    manifest = Manifest(
        kind="toy", simulated=True, training_range={"x": (0, 1)}, scores=scores, details=Details(gain=gain)
    )
    return write_bundle(folder, manifest, {"net": network}, "<p>report</p>")


def test_a_bundle_comes_back_as_written_and_replaces_an_older_one(tmp_path):
    first_id, second_id = write(tmp_path / "model", 3.0), write(tmp_path / "model")
    bundle = load_bundle(tmp_path / "model", "toy", Details)
    assert bundle.bundle_id == second_id != first_id
    assert bundle.networks["net"](np.array([[4.0]])).tolist() == [[8.0]]
    assert bundle.manifest.details == Details(gain=2)
    assert bundle.manifest.scores == {"r_squared": None}


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def swap_network(folder):
    write(folder.parent / "other", 5.0)
    (folder.parent / "other/net.onnx").replace(folder / "net.onnx")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (swap_network, "net.onnx: is damaged or belongs to another bundle"),
        (lambda folder: (folder / "net.onnx").unlink(), "net.onnx: No such file"),
        (lambda folder: (folder / "manifest.json").write_text('{"id'), "manifest.json: is damaged"),
        (lambda folder: (folder / "manifest.json").unlink(), "is not a model bundle"),
        (lambda folder: edit_manifest(folder, simulated=False), "was edited"),
        (lambda folder: edit_manifest(folder, format_version=99), "format version 99"),
    ],
)
def test_a_damaged_bundle_is_refused_by_name(tmp_path, damage, message):
    write(tmp_path / "model")
    damage(tmp_path / "model")
    with pytest.raises(InputError, match=message):
        load_bundle(tmp_path / "model", "toy", Details)


def test_another_kind_is_refused(tmp_path):
    write(tmp_path)
    with pytest.raises(InputError, match="kind toy, where one of kind oxygen"):
        load_bundle(tmp_path, "oxygen", Details)


@pytest.mark.parametrize("beside_a_bundle", [False, True])
def test_a_users_file_is_never_replaced(tmp_path, beside_a_bundle):
    if beside_a_bundle:
        write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds"):
        write(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_onnxruntime_keeps_no_telemetry(tmp_path):
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", "import platevision.models.bundles"], env=environment, check=True)
    assert not list(tmp_path.iterdir())
