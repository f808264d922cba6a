"""What the service's tests and the fault drill share: a model, pieces, their frames and the service's process."""

import re
import signal
import subprocess
import sys
import time
from dataclasses import asdict, replace

import numpy as np
import yaml

from platevision.core.messages import HANDSHAKES, Pass
from platevision.core.outlines import PlateShape
from platevision.core.records.plates import PlateRecord
from platevision.files.limits import LimitsFile
from platevision.models.plan_view.training.train import train
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, EXAMPLE_LIMITS, RollingMill

MILL, SIZING_MILL = RollingMill(), RollingMill(has_sizing=True)
CAMERA = mill_camera((612, 512))
PATIENCE_S = 180
ANY_PORTS = {"tcp": {"json_port": 0, "telegram_port": 0}, "opcua": None}


def train_bundle(folder, seed=0, simulated=False, count=200, mill=MILL):
    """The pieces are simulated either way. Leaving the mark off lets an ordinary service use the bundle."""
    pieces = [replace(piece, simulated=simulated) for piece in mill.history(count, np.random.default_rng(seed))]
    train(pieces, EXAMPLE_LIMITS if mill.has_sizing else ENDS_ONLY_LIMITS, folder, report=False, quick=True)
    return folder


def rolled_pieces(count, seed=1, mill=MILL):
    """All of one width, which is then no help in telling them apart."""
    rng = np.random.default_rng(seed)
    pieces = []
    while len(pieces) < count:
        order = mill.order(rng, f"P{len(pieces)}")
        if order.slab.width_mm == 1900 and abs(order.slab.width_ratio - 1.3) < 0.05:
            pieces.append(mill.roll(replace(order, slab=replace(order.slab, width_ratio=1.3)), rng))
    return pieces


def ends_at(piece, stand):
    return piece.intermediate if stand == "roughing" else piece.finished


def last_pass(piece, stand, **changes):
    thickness_mm = piece.mid_thickness_mm if stand == "roughing" else piece.slab.target_thickness_mm
    fields = {"number": 5, "last": True, "direction": "forward", "width_mm": piece.slab.plate_width_mm}
    return Pass(piece_id=piece.piece_id, stand=stand, thickness_mm=thickness_mm, **fields | changes)


def applied(piece, profiled_pass="broadsiding"):
    return HANDSHAKES[profiled_pass].applied(piece_id=piece.piece_id, **asdict(piece.profiles[profiled_pass]))


def acknowledgement(setup):
    return HANDSHAKES[setup.profiled_pass].acknowledge(piece_id=setup.piece_id, sequence=setup.sequence)


def whole_plate(piece, stand):
    """A record of the piece's true widths after this stand, if its mill has sides."""
    widths_mm = piece.mid_widths_mm if stand == "roughing" else piece.widths_mm
    if widths_mm is None:
        return None
    width_mm, widths_mm = float(widths_mm.min()), widths_mm.round(1).tolist()
    length_mm = piece.slab.volume_mm3 / (last_pass(piece, stand).thickness_mm * piece.slab.plate_width_mm)
    areas_mm2 = length_mm * np.mean(widths_mm).item(), 0.0
    sides = widths_mm, 1.0, [0.0] * len(widths_mm), 1.0
    return PlateRecord(
        shape=PlateShape(length_mm, 5.0, (0.0, length_mm), *sides, *areas_mm2, length_mm, width_mm, 25.0)
    )


def film(pieces, stand):
    """The empty table, and then for each piece two frames of its head and two of its tail."""
    renderer, rng, length_mm = Renderer(CAMERA), np.random.default_rng(0), 9000
    views = [[]]
    for piece in pieces:
        event, ends = last_pass(piece, stand), ends_at(piece, stand)
        for head_x_mm in (-300, 100, length_mm - 100, length_mm + 300):
            views.append([Plate(event.width_mm, event.thickness_mm, length_mm, ends.head_mm, ends.tail_mm, head_x_mm)])
    return [renderer.render(plates, ImagingConditions(), rng) for plates in views]


def passage(index):
    """The frames of `film` that show its piece of this index going by."""
    first = 1 + 4 * index
    return [first, first + 1, first + 2, first + 3, 0]


def write_config(folder, mill_limits=ENDS_ONLY_LIMITS, **keys):
    """By default, one camera that waits for frames."""
    CAMERA.save(folder / "camera.yaml")
    (folder / "limits.yaml").write_text(yaml.safe_dump(LimitsFile.of(mill_limits).model_dump(mode="json")))
    cameras = {"roughing": {"calibration": "camera.yaml", "feed": "feed", "timeout_s": 60}}
    fields = {"data_folder": "data", "limits": "limits.yaml", "cameras": cameras, "links": ANY_PORTS}
    fields["dashboard"] = {"port": 0}
    (folder / "config.yaml").write_text(yaml.safe_dump(fields | keys))
    return folder / "config.yaml"


def wait_for(condition, what):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.05)
    return result


class ServiceProcess:
    """`platevision run`, with its log in a file beside the configuration."""

    def __init__(self, config, environment=None):
        self._log_path = config.with_name("service.log")
        with self._log_path.open("ab") as log:
            self._log_start = log.tell()
            command = [sys.executable, "-m", "platevision", "run", str(config)]
            self.process = subprocess.Popen(command, stderr=log, env=environment)

    @property
    def log(self):
        return self._log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def port(self, link="json"):
        """None until the link listens."""
        found = re.search(rf"the {link} link listens on \S+ port (\d+)", self.log)
        return int(found[1]) if found else None

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None, text)
        assert text in self.log, self.log

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
