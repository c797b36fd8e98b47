"""A stored run's settings, under what the user gives now."""

from czsl_core.errors import UserError
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.provenance import own_names
from czsl_core.settings.layers import Layer
from czsl_core.settings.recipes import read_recipe
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings


def stored_layer(folder: RunFolder) -> Layer:
    """Each part is named with its package, lest one installed since claim the same name."""
    names = own_names(folder) if folder.begun else {}
    tables = read_recipe(folder.recipe)[-1]

    def in_full(kind: str, spec: str) -> str:
        name, colon, value = spec.partition(":")
        return names.get((kind, name), name) + colon + value

    tables["parts"] = {
        kind: in_full(kind, specs) if isinstance(specs, str) else [in_full(kind, s) for s in specs]
        for kind, specs in tables.get("parts", {}).items()
    }
    return Layer(tables)


def resumed_settings(folder: RunFolder, given: list[Layer]) -> Settings:
    """Only what leaves the figures alone may change."""
    stored = stored_layer(folder)
    settings = resolve_layers([stored, *given])
    before, now = resolve_layers([stored]).flat(), settings.flat()
    changes = [
        f"{key} was {before.get(key, 'unset')}, not {now.get(key, 'unset')}"
        for key in before | now
        if before.get(key) != now.get(key) and not _may_change(key)
        if key in before and key in now
    ]
    if changes:
        raise UserError(
            f"Cannot resume {folder.path} with other settings: {'; '.join(changes)}. "
            "Leave them out, or choose another --out."
        )
    return settings


def _may_change(key: str) -> bool:
    """The data and the backbone's weights may move: their content is checked when they load."""
    if key.startswith("runtime."):
        return key != "runtime.precision"
    if key.startswith("backbone."):
        return key.endswith((".weights", ".name"))
    return key in ("data.path", "parts.backbone")
