"""Flags made from the schema."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo

from spikecli.errors import InputError
from spikecli.spec.document import Given
from spikecli.spec.schema import traits

GROUPS = ("Model", "Simulation", "Algorithm", "Your data", "Extras", "Output", "Running")


def flag_name(key: str) -> str:
    return "--" + key.replace("_", "-")


def default_text(field: FieldInfo) -> str:
    default = field.default
    if (shown := traits(field).shown_default) or traits(field).kind == "mapping":
        return shown or ""
    if isinstance(default, bool):
        return "on" if default else "off"
    if isinstance(default, tuple):
        return ",".join(default)
    return f"{default:g}" if isinstance(default, float) else "" if default is None else str(default)


def parameters(fields: Mapping[str, FieldInfo]) -> list[inspect.Parameter]:
    """A keyword for each setting. All default to None, so that the spec's values survive."""
    flagged = [key for key in fields if traits(fields[key]).kind != "mapping"]
    flagged.sort(key=lambda key: GROUPS.index(traits(fields[key]).group))
    return [
        inspect.Parameter(
            key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(key, fields[key])
        )
        for key in flagged
    ]


def given_flags(flags: Mapping[str, Any], fields: Mapping[str, FieldInfo]) -> dict[str, Given]:
    given = {}
    for key, value in flags.items():
        if isinstance(value, list):
            if len(value) > 1 and traits(fields[key]).kind != "files":
                raise InputError(f"{flag_name(key)} is repeated; separate several values by commas")
            value = value if len(value) > 1 else next(iter(value), None)
        if value is not None:
            given[key] = Given(value, flag_name(key))
    return given


def _option(key: str, field: FieldInfo) -> Any:
    trait, name = traits(field), flag_name(key)
    common: dict[str, Any] = {
        "help": field.description,
        "rich_help_panel": trait.group,
        "show_default": default_text(field) or False,
    }
    if field.annotation is bool:
        return Annotated[bool | None, typer.Option(f"{name}/--no-{name[2:]}", **common)]
    numeric = {int, float} & {field.annotation, *get_args(field.annotation)}
    metavar = "FILE" if trait.kind != "value" else "N" if numeric else "TEXT"
    # A list, so that a repeated flag is seen and not silently dropped.
    option = typer.Option(name, metavar=metavar + (",…" if trait.sweep else ""), **common)
    return Annotated[list[str] | None, option]
