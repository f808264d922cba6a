"""What a mill does with an installed platevision: it connects a camera, and rolls plates past it."""

import asyncio
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import psutil
import yaml

from platevision.core.contours import END_NAMES
from platevision.core.messages import Health, Measurement
from platevision.simulator.level2 import connect, slab_request
from tests.gentl.rig import CameraRig
from tests.install.vendor import install_vendor_driver
from tests.service import plant

CONFIG = "/etc/platevision/platevision.yaml"
USER = "platevision"
WIDTH_TOLERANCE_MM = 5  # under a pixel


class Mill:
    def __init__(self, debian, plates):
        """The driver is built out here, so that no compiler in there brings a package that the installer forgot."""
        self._debian = debian
        self._pieces = plant.rolled_pieces(plates)
        self.rolled = 0
        rig = CameraRig(debian.path("/opt/vendor/lib"))
        install_vendor_driver(rig, debian.path("/opt/vendor/gentl"))
        self._camera = rig.camera(0)
        self._camera.load(plant.film(self._pieces, "roughing"))
        debian.run("chown", "-R", USER, "/opt/vendor/lib")  # the test camera's state is in files

    def configure(self):
        """Edit the first configuration. The driver can be found only through the environment file."""
        path = self._debian.path(CONFIG)
        plant.CAMERA.save(path.with_name("roughing.yaml"))
        camera = {key: value for key, value in self._camera.config.items() if key != "producer"}
        cameras = {"roughing": camera | {"calibration": "roughing.yaml"}}
        links = plant.ANY_PORTS | {"opcua": {"port": 0}}
        edits = {"cameras": cameras, "links": links, "dashboard": {"port": 0}, "tracking": {"clearing_s": 0}}
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | edits))
        with path.with_name("environment").open("a") as file:
            file.write('GENICAM_GENTL64_PATH=/opt/vendor/gentl\nLD_LIBRARY_PATH="/opt/vendor/lib"\n')

    def platevision(self, *arguments):
        return self._debian.run("platevision", *arguments, user=USER)

    @contextmanager
    def service(self):
        """Run the unit's own command line, as its user. Yields the port of the JSON link."""
        unit = self._debian.path("/etc/systemd/system/platevision.service").read_text()
        path, command = (re.search(rf"^{key}=(.*)", unit, re.MULTILINE)[1] for key in ("Environment", "ExecStart"))
        log = self._debian.path("/var/log/platevision.log")
        with log.open("w") as file:
            process = self._debian.start("env", path, *command.split(), user=USER, stderr=file)
        try:
            plant.wait_for(lambda: "running in" in log.read_text() or process.poll() is not None, "the service")
            assert process.poll() is None, "the service did not start"
            yield int(re.search(r"the json link listens on \S+ port (\d+)", log.read_text())[1])
            (runuser,) = psutil.Process(process.pid).children()
            (service,) = runuser.children()
            os.kill(service.pid, signal.SIGTERM)
            assert process.wait(plant.PATIENCE_S) == 0, "the service did not stop cleanly"
        except (AssertionError, TimeoutError, subprocess.TimeoutExpired) as error:
            raise AssertionError(f"{error!r}\nThe service's log:\n{log.read_text()}") from error
        finally:
            process.kill()
            process.wait()

    def roll(self, port):
        """Announce the next plate as Level 2 does, show it to the camera, and hold its ends against the truth."""
        piece = self._pieces[self.rolled]
        for end in asyncio.run(self._measurements(piece, port)):
            print(f"   {piece.piece_id} {end.end}: {end.width_mm:.1f} mm wide, truly {piece.slab.plate_width_mm:.1f}")
            assert end.valid and abs(end.width_mm - piece.slab.plate_width_mm) < WIDTH_TOLERANCE_MM
        self.rolled += 1

    async def _measurements(self, piece, port):
        async with asyncio.timeout(plant.PATIENCE_S), connect(port) as level2:
            await level2.take(Health, state="normal")
            await level2.request(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
            await level2.request(plant.last_pass(piece, "roughing"))
            self._camera.play(plant.passage(self.rolled))
            return [await level2.take(Measurement, piece_id=piece.piece_id, end=end) for end in END_NAMES]
