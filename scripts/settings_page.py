"""Print docs/settings.md, from the schema."""

from spikecli.cli.commands import GROUPS, default_text
from spikecli.methods import SCHEMAS
from spikecli.spec.data import DataOptions
from spikecli.spec.model import ModelOptions
from spikecli.spec.run import RunOptions
from spikecli.spec.schema import traits

RANK_ONE = [name for name in SCHEMAS if name != "rie"]


def table(fields, owners=None):
    print("| Key | Meaning | Default |" + " Commands |" * bool(owners))
    print("|---|---|---|" + "---|" * bool(owners))
    for key, field in sorted(fields, key=lambda item: GROUPS.index(traits(item[1]).group)):
        mark = " *" if traits(field).sweep else " †" if traits(field).kind == "mapping" else ""
        cells = [f"`{key}`{mark}", field.description, default_text(field)]
        if owners:
            names = owners[key, field.description, default_text(field)]
            cells.append("all" if names == RANK_ONE else ", ".join(names))
        print("| " + " | ".join(cells) + " |")


fields, owners = {}, {}
for name in RANK_ONE:
    for key, field in SCHEMAS[name].model_fields.items():
        if key in DataOptions.model_fields and key not in ModelOptions.model_fields:
            continue
        entry = key, field.description, default_text(field)
        fields[entry] = key, field
        owners.setdefault(entry, []).append(name)

print("# Settings\n")
print("`make settings` writes this page from the schema. [Specs](specs.md) explains the notation.")
print("A key marked * can be swept. One marked † has no flag: give it in a spec or from Python.")
print("\n## Rank-one commands\n")
table(fields.values(), owners)
print("\n## rie\n")
table(
    item for item in SCHEMAS["rie"].model_fields.items() if item[0] not in DataOptions.model_fields
)
print("\n## pca, lamp, amp and rie on your data\n")
table(DataOptions.model_fields.items())
print("\n## Every run\n")
table(RunOptions.model_fields.items())
print(
    "\nThree flags have no key: `--json` prints the rows as JSON, `--no-plot` skips the figure, and"
)
print("`--force` computes afresh and replaces files.")
