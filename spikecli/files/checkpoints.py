"""Finished points of a run that has no result file yet, in a folder of small files."""

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikecli.files.atomic import replacing
from spikecli.files.result import Array, Scalar, Values


class Checkpoints:
    """Each file appears whole or not at all, so a kill costs only the points in progress."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder, self._fingerprint = folder, fingerprint

    def save(self, points: Sequence[Values]) -> None:
        arrays: dict[str, np.ndarray] = {}

        def encode(value: object) -> object:
            if not isinstance(value, Array):
                return value.item() if isinstance(value, np.generic) else value
            if value.is_text:  # NumPy would pickle it
                return {"dims": value.dims, "texts": value.data.tolist()}
            arrays[name := f"array{len(arrays)}"] = value.data
            return {"dims": value.dims, "name": name}

        text = json.dumps([{k: encode(v) for k, v in values.items()} for values in points])
        arrays["points"] = np.frombuffer(text.encode(), np.uint8)
        path = self._folder / f"{self._fingerprint}-{uuid.uuid4().hex}.npz"
        with replacing(path) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **arrays)

    def load(self) -> Iterator[Values]:
        """The points that this build of spikecli saved."""
        for path in self._folder.glob(f"{self._fingerprint}-*.npz"):
            with np.load(path) as archive:
                for values in json.loads(archive["points"].tobytes()):
                    yield {name: _decode(value, archive) for name, value in values.items()}

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _decode(value: Any, archive: Mapping[str, np.ndarray]) -> Scalar | Array:
    if not isinstance(value, dict):
        return value
    data = np.array(value["texts"], object) if "texts" in value else archive[value["name"]]
    return Array(tuple(value["dims"]), data)
