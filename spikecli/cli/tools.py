"""The commands that compute nothing: plot, show, specs and schema."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
import yaml

from spikecli.api import load
from spikecli.cli.terminal import say
from spikecli.errors import InputError, unknown
from spikecli.files.atomic import reachable, replacing
from spikecli.files.figures import figure_paths, figures_of
from spikecli.files.result import Result
from spikecli.methods import SCHEMAS
from spikecli.runner.guards import check_figures, check_replaceable, check_targets
from spikecli.spec.document import Given
from spikecli.spec.settings import json_schema, validate

Force = Annotated[bool, typer.Option("--force", help="Replace a file that is in the way.")]


def plot(
    results: Annotated[list[Path], typer.Argument(help="Result files; several overlay.")],
    out: Annotated[
        Path | None, typer.Option(help="The figure. Default: beside the first result.")
    ] = None,
    formats: Annotated[str | None, typer.Option(help="Of png, pdf and svg.")] = None,
    x: Annotated[str | None, typer.Option(help="The setting along the x axis.")] = None,
    y: Annotated[str | None, typer.Option(help="The value to draw.")] = None,
    panels: Annotated[str | None, typer.Option(help="The setting that splits panels.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(help="Draw only these values, such as delta=0.5,1,prior=sign or alpha=1:10."),
    ] = None,
    xscale: Annotated[str | None, typer.Option(help="linear or log.")] = None,
    yscale: Annotated[str | None, typer.Option(help="linear or log.")] = None,
    title: Annotated[str | None, typer.Option(help="A title.")] = None,
    force: Force = False,
) -> None:
    """Draw stored results again, without computing."""
    from spikecli.plots.figure import save_figure

    loaded = [load(path) for path in results]
    asked = {"x": x, "y": y, "panels": panels, "where": where}
    asked |= {"xscale": xscale, "yscale": yscale, "title": title}
    figure = loaded[0].spec["figure"] | {key: value for key, value in asked.items() if value}
    suffixes = formats or (out.suffix[1:] if out and out.suffix else "png")
    given = {"figure": Given(figure, "the flags"), "formats": Given(suffixes, "the format")}
    run = validate(given, {}).run
    loaded[0] = replace(loaded[0], spec=loaded[0].spec | {"figure": run.figure.model_dump()})
    if out is None and len(results) > 1:
        out = results[0].with_stem(f"{results[0].stem}-overlay")
    paths = (
        figure_paths(reachable(out), run.formats) if out else figures_of(results[0], run.formats)
    )
    check_targets(paths, _sources(loaded))
    if not force:
        check_figures(paths)
    save_figure(loaded, paths, say)
    say(f"Wrote {', '.join(map(str, paths))}")


def show(
    result: Annotated[Path, typer.Argument(help="A result file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
    csv: Annotated[
        Path | None, typer.Option(help="Write the rows to this CSV file; - prints them.")
    ] = None,
    force: Force = False,
) -> None:
    """Print the table and the settings of a stored result."""
    from spikecli.cli.table import print_json, print_result
    from spikecli.files.export import rows_as_csv, write_rows

    stored = load(result)
    if csv == Path("-"):
        print(rows_as_csv(stored.rows()), end="")
    elif csv:
        check_targets([csv], _sources([stored]))
        if not force:
            check_replaceable(csv)
        write_rows(csv, stored.rows())
        say(f"Wrote {csv}")
    elif as_json:
        print_json(stored)
    else:
        settings = {key: value for key, value in stored.spec.items() if value != {}}
        for key, axis in stored.axes.items():
            if key in settings and len(axis) > 12:
                settings[key] = f"{len(axis)} values from {axis[0]} to {axis[-1]}"
        print(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        print_result(stored)


def specs(
    name: Annotated[str | None, typer.Argument(help="The spec to copy.")] = None,
    to: Annotated[Path, typer.Argument(help="A folder, or a file name.")] = Path(),
    force: Force = False,
) -> None:
    """List the bundled specs, or copy one to edit."""
    package = Path(__file__).parent.parent
    # A wheel holds them inside the package, and a checkout beside it.
    folder = next(
        p / "experiments" for p in (package, package.parent) if (p / "experiments").exists()
    )
    bundled = {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.yaml"))}
    if name is None:
        for stem, text in bundled.items():
            print(f"{stem:24}{text.splitlines()[0].lstrip('# ')}")
        return
    if (stem := name.removesuffix(".yaml")) not in bundled:
        raise InputError(unknown("spec", stem, bundled))
    to = reachable(to)
    target = to / f"{stem}.yaml" if to.is_dir() else to
    check_targets([target], folder.glob("*.yaml"))
    if not force:
        check_replaceable(target)
    with replacing(target) as draft:
        draft.write_text(bundled[stem], "utf-8")
    say(f"Wrote {target}; run it with: spikecli run {target}")


def schema() -> None:
    """Print the JSON Schema of a spec, for an editor to check and complete."""
    print(json.dumps(json_schema(SCHEMAS), indent=2))


def _sources(results: list[Result]) -> list[Path]:
    """The result files, and the inputs of the runs that wrote them."""
    return [Path(name) for one in results for name in (one.path, *one.provenance["inputs"]) if name]
