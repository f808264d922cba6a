"""Tests a configuration against its files, ports and cameras."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from platevision.calibration.camera import Calibration
from platevision.core.errors import InputError
from platevision.core.messages import Mode, Reply, Request, refuse
from platevision.edge.advice import registry
from platevision.edge.capture.supervisor import probe
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.logins import Logins
from platevision.edge.dashboard.server import listen
from platevision.edge.history import changes, migrations, reading, store
from platevision.edge.history.database import DATABASE_FILE, opened, opened_as_stored
from platevision.edge.links.factory import ListeningLink, make_links
from platevision.edge.service.choices import was_edited
from platevision.edge.service.config import MetricsConfig, ServiceConfig
from platevision.edge.service.metrics import Metrics
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.tabular.predictor import TableModel


class Finding(NamedTuple):
    """One line of `platevision check`."""

    subject: str
    ok: bool
    detail: str


def check(config: ServiceConfig, files_only: bool = False) -> Iterator[Finding]:
    """Test each part in turn. `files_only` leaves alone the ports and cameras, which a running service holds."""
    tests: dict[str, Callable[[], str]] = {
        "limits": partial(_limits, config),
        "history": partial(_history, config),
        "mode": partial(_mode, config),
        "model": partial(_model, config),
    }
    tests |= {f"sister {name}": partial(_sister, folder) for name, folder in config.sisters.items()}
    cameras = config.cameras.items()
    if files_only:
        tests |= {f"{name} camera": partial(_calibration, each.calibration) for name, each in cameras}
    else:
        tests |= _tests_of_ports(config)
        tests |= {f"{name} camera": partial(probe, name, each, config.data_folder) for name, each in cameras}
    for subject, test in tests.items():
        try:
            yield Finding(subject, True, test())
        except (InputError, OSError) as error:
            yield Finding(subject, False, str(error))


def _tests_of_ports(config: ServiceConfig) -> dict[str, Callable[[], str]]:
    links = make_links(config.links, _turn_away)
    tests: dict[str, Callable[[], str]] = {f"{link.name} link": partial(_link, link) for link in links}
    if config.dashboard:
        tests["dashboard"] = partial(_dashboard, config.dashboard, Logins(config.data_folder))
    if config.metrics:
        tests["metrics"] = partial(_metrics, config.metrics)
    return tests


def _limits(config: ServiceConfig) -> str:
    limits = config.load_limits(config.mode)
    modes = "any mode" if limits["broadsiding"].max_step else "shadow and advisory; closed loop needs max_step"
    return f"{'for sizing and broadsiding; ' if 'sizing' in limits else ''}enough for {modes}"


def _history(config: ServiceConfig) -> str:
    folder = config.data_folder
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing}: is not a folder that this user may write to")
    free = f"{shutil.disk_usage(existing).free / 1e9:.1f} GB free"
    store.require_database_kept(folder)
    if not (folder / DATABASE_FILE).exists():
        return f"will be made in {folder}; {free}"
    with opened_as_stored(folder) as connection:
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise InputError(f"{folder / DATABASE_FILE}: is damaged; restore it from a backup")
        if migrations.version_of(connection) < migrations.FORMAT_VERSION:
            migrations.require_room(folder / DATABASE_FILE)
            free += f"; the next start upgrades it to format version {migrations.FORMAT_VERSION}"
    with opened(folder) as connection:
        if any(record.simulated for record in reading.feedback_before(connection)):
            raise InputError(f"{folder}: holds simulated pieces; give this mill a data folder of its own")
        pieces, fit = reading.count_pieces(connection), reading.count_fit(reading.list_learnable(connection))
    return f"{pieces} pieces, {fit} of them fit to train on; {free}"


def _mode(config: ServiceConfig) -> str:
    mode, who = mode_in_force(config)
    return f"{mode}, set by {who}" if who else mode


def mode_in_force(config: ServiceConfig) -> tuple[Mode, str]:
    """The mode that the service will run in, and who chose it; nobody, if the file has the last word."""
    if (config.data_folder / DATABASE_FILE).exists():
        with opened_as_stored(config.data_folder) as connection:
            if not was_edited(connection, config, "mode"):
                latest = changes.changes_of(connection, "mode")[-1]
                return cast(Mode, latest.value), latest.who
    return config.mode, ""


def _model(config: ServiceConfig) -> str:
    """The one that the service will run, which an operator may have chosen over the file's."""
    bundle, is_active, is_pinned = config.model, False, config.model is not None
    if (config.data_folder / DATABASE_FILE).exists():
        with opened_as_stored(config.data_folder) as connection:
            if not was_edited(connection, config, "model"):
                bundle = registry.active_bundle(connection, config.data_folder)
                is_active, is_pinned = True, registry.is_pinned(connection)
    pinned = "; pinned, so the service will not replace it" * (is_pinned and config.learning)
    if bundle is None:
        if config.learning:
            return "none is needed: the service starts from constant volume, and learns from each piece" + pinned
        if (mode := mode_in_force(config)[0]) != "shadow":
            raise InputError(f"there is none, so in {mode} mode the mill would still keep its own settings")
        return "none: the service will measure and build a history"
    model = PlanViewModel.load(bundle)
    if not is_active:
        registry.require_ready(model, bundle)
    if model.simulated:
        raise InputError(f"{bundle}: was trained on simulated data, so the mill would keep its own settings")
    return model.bundle_id + pinned


def _sister(folder: Path) -> str:
    model = TableModel.load(folder)
    if model.simulated:
        raise InputError(f"{folder}: was trained on simulated data, so its requests would be refused")
    return f"{model.kind}, from {len(model.inputs)} inputs"


def _link(link: ListeningLink) -> str:
    async def listen_briefly() -> None:
        await link.start()
        await link.stop()

    asyncio.run(listen_briefly())
    return f"can listen on {link.host} port {link.port}"


async def _turn_away(request: Request) -> Reply:
    return refuse("unavailable", "the configuration is being checked", request.request_id)


def _dashboard(config: DashboardConfig, logins: Logins) -> str:
    with listen(config) as listener:
        port, names = listener.getsockname()[1], ", ".join(logins.read())
    return f"can listen on {config.host} port {port}; logins: {names or 'none yet, see platevision login --help'}"


def _metrics(config: MetricsConfig) -> str:
    with Metrics().served(config):
        return f"can listen on {config.host} port {config.port}"


def _calibration(path: Path) -> str:
    width, height = Calibration.load(path).image_size
    return f"is calibrated for {width}x{height} frames; it was not opened"
