"""The JSON Schema of a spec file."""

from collections.abc import Mapping
from typing import Any

from spikecli.spec.run import RunOptions
from spikecli.spec.schema import Options, Record, traits

# YAML editors read 1e-3 and 0.1:3:30 as text.
_NUMBER_TEXT = {"type": "string", "pattern": r"^[-+.\deE:, ]+(log[-+.\deE:, ]*)*$"}


def json_schema(schemas: Mapping[str, type[Options]]) -> dict[str, Any]:
    methods = {"enum": list(schemas)}
    properties: dict[str, Any] = {"method": {"anyOf": _several([methods])}}
    definitions: dict[str, Any] = {}
    models: list[type[Record]] = [*schemas.values(), RunOptions]
    for model in models:
        own = model.model_json_schema()
        definitions |= own.get("$defs", {})
        for key, field in model.model_fields.items():
            one = own["properties"][key]
            forms = [f for f in one.get("anyOf", [one]) if f.get("type") != "null"]
            if any(form.get("type") in ("number", "integer") for form in forms):
                forms.append(_NUMBER_TEXT)
            if traits(field).sweep:
                forms = _several(forms)
            elif any(form.get("type") == "array" for form in forms):
                forms.append({"type": "string"})
            entry = properties.setdefault(key, {"description": field.description, "anyOf": []})
            entry["anyOf"] += [form for form in forms if form not in entry["anyOf"]]
            properties[key.replace("_", "-")] = entry
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "spikecli spec",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "$defs": definitions,
    }


def _several(forms: list[Any]) -> list[Any]:
    with_commas = {"type": "string", "pattern": ","}
    return [*forms, {"type": "array", "items": {"anyOf": forms}}, with_commas]
