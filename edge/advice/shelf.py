"""The bundles in the data folder, as a person who chooses among them needs to see them."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.advice.registry import shelved_ids
from platevision.edge.history.database import BUNDLES_FOLDER
from platevision.models.plan_view.model import PlanViewModel


@dataclass(frozen=True)
class Shelved:
    """One model. A bundle that cannot be loaded goes by its folder's name, and has the cause as its verdict."""

    id: str
    folders: tuple[str, ...]  # all that hold it: activating a bundle copies it into one named after its id
    verdict: str
    sound: bool = False  # it can be loaded
    ready: bool = False
    simulated: bool = False
    by_service: bool = False
    pieces: int | None = None  # that it was trained on
    trained_at: float | None = None
    sizing_verdict: str = ""


def shelved_models(data_folder: Path) -> list[Shelved]:
    """Each model once, the latest trained first."""
    found: dict[tuple[str, bool], Shelved] = {}
    for name in sorted(shelved_ids(data_folder)):
        folder = data_folder / BUNDLES_FOLDER / name
        try:
            files = frozenset((path.name, path.stat().st_ctime_ns) for path in folder.iterdir())
        except OSError:  # it is being removed
            continue
        model = _describe(folder, files)
        known = found.get((model.id, model.sound))
        found[model.id, model.sound] = replace(known, folders=(*known.folders, name)) if known else model
    return sorted(found.values(), key=lambda model: -(model.trained_at or 0))


@lru_cache(4096)
def _describe(folder: Path, _files: frozenset[tuple[str, int]]) -> Shelved:
    """Loading is slow, so a folder is loaded again only once its files have changed."""
    try:
        model = PlanViewModel.load(folder)
    except InputError as error:
        return Shelved(folder.name, (folder.name,), str(error))
    readiness, details = model.readiness, model.details
    training = (
        model.simulated,
        details.by_service,
        details.pieces,
        model.trained_at_s,
        model.sizing_readiness.for_sizing,
    )
    return Shelved(model.bundle_id, (folder.name,), readiness.headline, True, readiness.ready, *training)
