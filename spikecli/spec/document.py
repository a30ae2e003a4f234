"""Reading a YAML spec into text values that remember their lines.

PyYAML's own typing leaves `1e-3` a string, reads `1:5:10` as 3910 and `no` as false, and accepts
a repeated key. So the document is only composed, and the schema converts the text.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from spikecli.errors import InputError

MAX_BYTES = 100_000
MAX_VALUES = 100_000
_NULLS = ("", "~", "null", "Null", "NULL")
_STRAY_CHARACTERS = {
    "\t": "it has a tab; use spaces",
    "`": "it has a backtick; leave out the ``` lines around a copied spec",
}


@dataclass(frozen=True)
class Given:
    """A value as the user gave it, where they gave it, and the spec that held it, if any."""

    value: Any
    where: str
    spec: Path | None = None


def key_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def read_spec(path: Path) -> dict[str, Given]:
    root = _compose(path)
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{_line(path, root)}: a spec is a list of 'key: value' lines")
    budget = MAX_VALUES

    def plain(node: yaml.Node) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0:
            raise InputError(f"{path}: its aliases expand to more than {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {name: plain(value) for name, (_, value) in _entries(path, node).items()}
        if node.tag.startswith(("!", "tag:yaml.org,2002:python")):
            raise InputError(f"{_line(path, node)}: a spec holds plain values, not tags")
        return None if node.value in _NULLS else node.value

    try:
        return {
            name: Given(plain(value), _line(path, key), path)
            for name, (key, value) in _entries(path, root).items()
        }
    except RecursionError:
        raise InputError(f"{path}: a value contains itself, or is nested too deeply") from None


def _compose(path: Path) -> yaml.Node | None:
    try:
        with path.open("rb") as stream:
            source = stream.read(MAX_BYTES + 1)
        if len(source) > MAX_BYTES:
            raise InputError(
                f"{path}: a spec may have at most {MAX_BYTES:,} bytes. Write long sweeps as "
                "start:stop:count, and pass a matrix with --data"
            )
        return yaml.compose(source, Loader=yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {_cause(error)}") from error
    except yaml.YAMLError as error:
        raise InputError(
            f"{path}: not a text file in UTF-8 or UTF-16. Save a spec as UTF-8, and pass a matrix "
            "with --data"
        ) from error
    except RecursionError:
        raise InputError(f"{path}: values are nested too deeply") from None


def _cause(error: yaml.MarkedYAMLError) -> str:
    """PyYAML's words, unless the cause is a character that the user cannot see or did not mean."""
    for character, cause in _STRAY_CHARACTERS.items():
        if repr(character) in str(error.problem):
            return cause
    for mark in filter(None, (error.context_mark, error.problem_mark)):
        lines = (mark.buffer or "").splitlines()[max(mark.line - 1, 0) : mark.line + 1]
        if any(":\u00a0" in line or line.startswith("\u00a0") for line in lines):
            return "there is a no-break space on this line or the one before; type a plain one"
    return str(error.problem)


def _entries(path: Path, node: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    entries: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{_line(path, key)}: a key must be a name")
        name = key_name(key.value)
        if name == "<<" and isinstance(value, yaml.MappingNode):
            merged |= _entries(path, value)
        elif name in entries:
            first = entries[name][0].start_mark.line + 1
            raise InputError(f"{_line(path, key)}: '{name}' is repeated; it is set on line {first}")
        else:
            entries[name] = key, value
    return merged | entries


def _line(path: Path, node: yaml.Node) -> str:
    return f"{path}, line {node.start_mark.line + 1}"
