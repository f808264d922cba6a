"""A trained model on disk: a folder of ONNX files, a JSON manifest that vouches for them, and a report."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import onnxruntime
from pydantic import BaseModel, ValidationError

from platevision.core.arrays import Array
from platevision.core.errors import InputError, errors_at, newer_format, refused_as
from platevision.files.atomic import atomic_path

FORMAT = "platevision-bundle"
FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
REPORT_FILE = "report.html"
DATE_FILE = "trained.txt"  # apart from the manifest, so that the same training gives the same id
MAX_FILE_BYTES = 500_000_000

KindDetails = TypeVar("KindDetails", bound=BaseModel)


class Manifest(BaseModel, Generic[KindDetails]):
    """The schema of manifest.json, apart from its id, version and checksums. Each field's name is a key."""

    kind: str  # such as plan-view
    simulated: bool  # whether any of the training data was
    training_range: dict[str, tuple[float, float]]  # by input column
    scores: dict[str, float | None]  # on held-out rows
    details: KindDetails  # whatever else this kind of model needs


class Network:
    """One ONNX file, ready to run on one thread. Any number of threads may call it."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the cameras need the other cores
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._types = {
            each.name: np.float64 if each.type == "tensor(double)" else np.float32
            for each in self._session.get_inputs()
        }

    def __call__(self, *inputs: Array) -> Array:
        """The first output, for inputs in the order that the graph declares them."""
        pairs = zip(self._types.items(), inputs, strict=True)
        feed = {name: np.ascontiguousarray(values, dtype) for (name, dtype), values in pairs}
        return np.asarray(self._session.run(None, feed)[0])


# For each old format version, a function that upgrades the manifest, networks and files by one version, in place.
Migrations = Mapping[int, Callable[[dict[str, Any], dict[str, Network], dict[str, bytes]], None]]


@dataclass(frozen=True)
class Bundle(Generic[KindDetails]):
    """A bundle as it was loaded."""

    bundle_id: str  # the start of the manifest's own checksum
    manifest: Manifest[KindDetails]
    networks: dict[str, Network]  # by file name, less .onnx
    files: dict[str, bytes]  # any others that the manifest vouches for, by name
    trained_at_s: float | None  # seconds since 1970, if the bundle says


def write_bundle(
    folder: Path,
    manifest: Manifest[Any],
    networks: Mapping[str, bytes],
    report_html: str | None = None,
    others: Mapping[str, bytes] | None = None,
) -> str:
    """Write the whole bundle or nothing, and return its id. The same content gives the same id."""
    check_replaceable(folder)
    fields, files = _vouched(manifest, networks, others or {})
    bundle_id = _id_of(fields)
    files[MANIFEST_FILE] = json.dumps({"id": bundle_id, **fields}, indent=1).encode()
    files[DATE_FILE] = f"{datetime.now(UTC).isoformat(timespec='seconds')}\n".encode()
    if report_html is not None:
        files[REPORT_FILE] = report_html.encode()
    with atomic_path(folder) as draft:
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
    return bundle_id


def bundle_id_of(manifest: Manifest[Any], networks: Mapping[str, bytes], others: Mapping[str, bytes]) -> str:
    """The id that `write_bundle` will give this content."""
    return _id_of(_vouched(manifest, networks, others)[0])


def _vouched(
    manifest: Manifest[Any], networks: Mapping[str, bytes], others: Mapping[str, bytes]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest's fields, and the files whose checksums they hold."""
    files = {f"{name}.onnx": content for name, content in networks.items()} | dict(others)
    fields = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest.model_dump(mode="json")}
    fields["scores"] = {name: _finite_or_none(score) for name, score in manifest.scores.items()}
    fields["checksums"] = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return fields, files


def check_replaceable(folder: Path) -> None:
    """Refuse a target that holds anything but a bundle. Call it before long training, too."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file; name a folder for the model")
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if not names:
        return
    with refused_as(f"{folder}: holds files that are not a model bundle; name a new or empty folder", InputError):
        ours = {MANIFEST_FILE, REPORT_FILE, DATE_FILE, *_read_fields(folder)["checksums"]}
    if others := sorted(names - ours):
        raise InputError(f"{folder}: holds {others[0]}, which is no part of the bundle; move it or name another folder")


def load_bundle(
    folder: Path, kind: str, details: type[KindDetails], migrations: Migrations | None = None
) -> Bundle[KindDetails]:
    """Check and load a bundle of this or an earlier format version. Its files are never changed, so its id stays."""
    fields = _read_fields(folder)
    bundle_id = fields.pop("id", None)
    if bundle_id != _id_of(fields):
        raise InputError(f"{folder / MANIFEST_FILE}: is damaged or was edited; restore it or train again")
    if fields["kind"] != kind:
        raise InputError(f"{folder}: holds a model of kind {fields['kind']}, where one of kind {kind} is needed")
    networks, files = {}, {}
    for name, checksum in fields["checksums"].items():
        content = _read(folder / Path(name).name)
        if hashlib.sha256(content).hexdigest() != checksum:
            raise InputError(f"{folder / name}: is damaged or belongs to another bundle; restore it or train again")
        if name.endswith(".onnx"):
            networks[name.removesuffix(".onnx")] = Network(content)
        else:
            files[name] = content
    for version, migrate in sorted((migrations or {}).items()):
        if version >= fields["format_version"]:
            migrate(fields, networks, files)
    try:
        manifest = Manifest[details].model_validate(fields)  # type: ignore[valid-type]
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{folder / MANIFEST_FILE}: {place} does not fit this version; train again") from error
    return Bundle(bundle_id, manifest, networks, files, _trained_at_s(folder / DATE_FILE))


def _trained_at_s(path: Path) -> float | None:
    if not path.exists():
        return None
    with refused_as(f"{path}: is damaged: it holds no date; restore it or train again", ValueError):
        return datetime.fromisoformat(_read(path).decode().strip()).timestamp()


def _read_fields(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        cause = f"is not a model bundle: it has no {MANIFEST_FILE}" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {cause}")
    content = _read(path)
    with refused_as(f"{path}: is damaged: it is not JSON", ValueError, RecursionError):
        fields = json.loads(content)
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{path}: is not the manifest of a platevision model")
    if (version := fields.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise newer_format(path, version, FORMAT_VERSION)
    if not isinstance(fields.get("checksums"), dict):
        raise InputError(f"{path}: is damaged: it has no checksums")
    return fields


def _read(path: Path) -> bytes:
    with errors_at(path, OSError):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return path.read_bytes()


def _id_of(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:12]


def _finite_or_none(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None
