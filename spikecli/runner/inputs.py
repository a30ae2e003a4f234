"""Reading every file that the settings name, once."""

from spikecli.errors import InputError
from spikecli.files.table import Table
from spikecli.spec.settings import Settings, is_file, locating


def read_inputs(settings: Settings) -> dict[str, Table]:
    fields = settings.fields
    references = {
        name: key
        for key, values in settings.values.items()
        for value in values
        if is_file(fields[key], value)
        for name in (value if isinstance(value, tuple) else (value,))
    }
    layouts: dict[str, list[str]] = {}
    for word in settings.run.layout:
        role, _, bare = word.rpartition(":")
        layouts.setdefault(role.replace("-", "_") or "data", []).append(bare)
    with locating(settings.given, "layout"):
        if idle := layouts.keys() - references.values():
            raise InputError(f"layout has no effect: no {min(idle)} file is read")
    if not references:
        return {}

    from spikecli.files.read import from_array, read_matrix

    inputs = {}
    for name, role in references.items():
        with locating(settings.given, role):
            if name in settings.arrays:
                inputs[name] = from_array(settings.arrays[name], name, role, layouts.get(role, ()))
            else:
                inputs[name] = read_matrix(name, role, layouts.get(role, ()))
    return inputs
