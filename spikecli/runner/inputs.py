"""Reading every file that the settings name, once."""

from spikecli.errors import InputError
from spikecli.files.layout import MEASURED_ROLES
from spikecli.files.read import from_array, read_matrix
from spikecli.files.table import Table
from spikecli.spec.settings import Settings, is_file, locating


def read_inputs(settings: Settings) -> dict[str, Table]:
    """The table of each file or array, by the name that the settings give it."""
    fields, run = settings.fields, settings.run
    roles: dict[str, str] = {}
    for key, values in settings.values.items():
        for value in filter(lambda value: is_file(fields[key], value), values):
            for name in value if isinstance(value, tuple) else (value,):
                if roles.get(name) != "data":  # a file that serves twice is read as data
                    roles[name] = key
    layouts: dict[str, list[str]] = {}
    for word in run.layout:
        role, _, bare = word.rpartition(":")
        layouts.setdefault(role.replace("-", "_") or "data", []).append(bare)
    with locating(settings.given):
        if idle := layouts.keys() - roles.values():
            raise InputError(f"layout has no effect: no {min(idle)} file is read", "layout")
        for key in ("missing", "drop"):
            if getattr(run, key) and "data" not in roles.values():
                raise InputError(f"{key} has no effect: no data file is read", key)

    missing, drop = ([*filter(None, texts)] for texts in (run.missing, run.drop))
    inputs = {}
    for name, role in roles.items():
        how = [layouts.get(role, []), *((missing, drop) if role in MEASURED_ROLES else ())]
        with locating(settings.given, role):
            if name in settings.arrays:
                inputs[name] = from_array(settings.arrays[name], name, role, *how)
            else:
                inputs[name] = read_matrix(name, role, *how)
    return inputs
