"""The commands' help: the examples that end it, and switches that show no type."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

EXAMPLES = {
    "se": (
        "se --prior sign --alpha 2 --delta 0.1:3:30",
        "se --prior sign/sign --hidden 2 --alpha 4 --delta 0.7 --potential",
    ),
    "amp": (
        "amp --prior sign --delta 1 --p 1e6",
        "amp --data Y.csv --scores scores.csv --prior-u clusters",
        "amp --data Y.csv --examples clean.npy --estimate v.csv",
    ),
    "lamp": (
        "lamp --prior linear --delta 1:5:9 --p 2000 --spectrum",
        "lamp --data Y.npy --examples fashion-mnist:train",
    ),
    "pca": (
        "pca --prior gaussian --delta 0.2:2:10 --trials 5",
        "pca --data Y.csv --scores scores.csv --loadings loadings.csv",
    ),
    "rie": (
        "rie --alpha 5 --delta 0.1:3:8 --estimator rie,empirical,oracle",
        "rie --data Y.csv --denoised clean.csv",
    ),
    "phase-diagram": (
        "phase-diagram --prior sign",
        "phase-diagram --prior gauss-bernoulli --sparsity 0.02:0.4:40",
    ),
    "run": ("run fig3.yaml", "run fig3.yaml --p 1000 --out quick.h5"),
    "plot": ("plot quick.h5 --formats pdf,svg", "plot amp.h5 lamp.h5 --y overlap2 --out both.png"),
    "show": ("show quick.h5", "show quick.h5 --csv table.csv"),
    "specs": ("specs", "specs fig3"),
    "schema": ("schema > spikecli.schema.json",),
}


class _PlainSwitches:
    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_PlainSwitches, TyperCommand):
    pass


class Group(_PlainSwitches, TyperGroup):
    pass


def epilog(command: str) -> str:
    return "\n\n".join(["Examples:", *(f"spikecli {line}" for line in EXAMPLES[command])])
