"""Where a run writes, and the guards that keep it from destroying anything."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from spikecli.errors import InputError
from spikecli.files.atomic import file_digest, remove_drafts
from spikecli.files.export import ESTIMATE_FORMATS, TABLE_FORMATS
from spikecli.files.figures import is_our_figure
from spikecli.files.hdf5 import read_result
from spikecli.files.result import Result
from spikecli.methods import method
from spikecli.methods.base import Inputs
from spikecli.runner.grid import Grid
from spikecli.spec.schema import traits
from spikecli.spec.settings import Settings

_RELATIVES = 20


@dataclass(frozen=True)
class Outputs:
    """`exports` are the files that settings such as `estimate` name, under those settings."""

    result: Path | None
    figures: list[Path]
    exports: dict[str, Path]
    stem: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, [self.result]), *self.figures, *self.exports.values()]

    def hidden(self, suffix: str) -> Path:
        assert self.result is not None
        result = self.result.resolve()
        return result.with_name(f".{result.name}.{suffix}")

    def relatives(self) -> list[Path]:
        """Recent results beside this one. A default name changes when the sweep grows."""
        if self.stem is None or self.result is None:
            return []
        found = [p for p in self.result.parent.glob("*.h5") if p.stem[:-9] == self.stem]
        return sorted(set(found) - {self.result}, key=os.path.getmtime)[-_RELATIVES:]


def choose_outputs(settings: Settings, grid: Grid, store: bool, draw: bool) -> Outputs:
    out, stem = settings.run.out, None
    result = Path(out) if out else None
    if (store and result is None) or (out and (out.endswith("/") or Path(out).is_dir())):
        spec = next((entry.spec for entry in settings.given.values() if entry.spec), None)
        stem = spec.stem if spec else "-".join(settings.schemas)
        digest = hashlib.sha256("".join(sorted(grid.costs)).encode()).hexdigest()[:8]
        result = (result or Path("results")) / f"{stem}-{digest}.h5"
    figures = []
    if result is not None and draw:
        figures = figure_paths(result, settings.run.formats)
    exports = {
        key: Path(values[0])
        for key, values in settings.values.items()
        if traits(settings.fields[key]).kind == "output"
    }
    if settings.run.estimate:
        exports["estimate"] = Path(settings.run.estimate)
        _check_estimate(exports["estimate"], grid)
    return Outputs(result, figures, exports, stem)


def figure_paths(beside: Path, formats: Sequence[str]) -> list[Path]:
    """In a name such as `run.v2`, what follows the dot is part of the name."""
    known = beside.suffix.lower() in (".h5", ".hdf5", ".hdf", ".nc", ".png", ".pdf", ".svg")
    return [beside.with_name(f"{beside.stem if known else beside.name}.{one}") for one in formats]


def _check_estimate(path: Path, grid: Grid) -> None:
    if path.suffix.lower() not in ESTIMATE_FORMATS:
        raise InputError(f"estimate must end in {', '.join(ESTIMATE_FORMATS)}", "estimate")
    if not any(method(point.method).has_estimate(point.options) for point in grid.points):
        raise InputError("estimate has no effect without data or spikes", "estimate")
    if path.suffix.lower() in TABLE_FORMATS and grid.axes:
        raise InputError(
            f"a table holds one estimate, and {', '.join(grid.axes)} gives more; use .npy",
            "estimate",
        )


def check_targets(targets: Sequence[Path], sources: Sequence[Path]) -> None:
    """Refuse, even under --force, to write over an input or where nothing can be written."""
    if len({path.resolve() for path in targets}) < len(targets):
        raise InputError(f"two outputs would share a name: {', '.join(map(str, targets))}")
    for path in targets:
        if path.exists() and any(path.samefile(source) for source in sources):
            raise InputError(f"{path} is an input of this run, and is never overwritten")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}: {folder} is not a writable folder")


def sources(settings: Settings, inputs: Inputs) -> list[Path]:
    files = [matrix.path for matrix in inputs.values()]
    return [path for path in (*files, *(e.spec for e in settings.given.values())) if path]


def check_figures(figures: Sequence[Path]) -> None:
    for path in figures:
        if path.exists() and not is_our_figure(path):
            raise InputError(f"{path} was not drawn by spikecli; --force replaces it")


def existing_result(outputs: Outputs, grid: Grid) -> Result | None:
    """The result that this run would replace, once it is sure that nothing would be lost."""
    old = None
    if outputs.result is not None and outputs.result.exists():
        try:
            old = read_result(outputs.result)
        except InputError as error:
            raise InputError(f"{error}; --force replaces it") from error
        if lost := set(old["point_key"].flat) - grid.costs.keys():
            raise InputError(
                f"{outputs.result} holds {len(lost)} point(s) that this run lacks: its settings "
                "or input files differ. Choose another --out, or replace it with --force"
            )
    check_figures(outputs.figures)
    for key, path in outputs.exports.items():
        if path.exists() and not (old and old.provenance["exports"].get(key) == file_digest(path)):
            raise InputError(f"{path} exists and is not from this result; --force replaces it")
    return old


@contextmanager
def holding(outputs: Outputs, say: Callable[[str], None]) -> Iterator[None]:
    """Be the only run that writes this result, waiting for another if there is one."""
    if outputs.result is None:
        yield
        return
    path = outputs.hidden("lock")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    lock = FileLock(path)
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another run that is writing {outputs.result}")
            lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write {outputs.result}: {error.strerror}") from error
    try:
        for target in outputs.paths:
            remove_drafts(target)
        yield
    finally:
        with suppress(OSError):  # whoever waits sees that the file is gone, and makes another
            path.unlink()
        lock.release()
        with suppress(OSError):  # a run that wrote nothing leaves no empty folder
            for folder in new_folders:
                folder.rmdir()
