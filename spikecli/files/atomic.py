"""Writing a file so that it is either whole or untouched."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def resolved(path: Path) -> Path:
    """The file that is replaced when `path` is written: links and `..` are followed."""
    return Path(os.path.realpath(path))


def reachable(path: Path) -> Path:
    """`path` as typed, or resolved if it has a `..`, which may pass through a missing folder."""
    return resolved(path) if ".." in path.parts and not os.path.exists(path) else path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which takes its place if the block succeeds."""
    target = resolved(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        yield draft
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(target: Path) -> None:
    """Delete what a killed writer of `target` left. The caller must be its only writer."""
    target = resolved(target)
    if target.parent.is_dir():
        for path in target.parent.iterdir():
            if path.name.startswith(f".{target.name}.") and path.suffix == ".draft":
                path.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
