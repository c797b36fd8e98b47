"""Checks that a run's parts, backbone and data are unchanged."""

import hashlib
import platform
import sys
from dataclasses import asdict
from importlib import metadata
from typing import Any

from czsl_core.common.code_digest import code_digest
from czsl_core.common.errors import UserError
from czsl_core.data.changes import data_change
from czsl_core.data.dataset import Dataset
from czsl_core.model.assembly import part_key
from czsl_core.parts.backbone import Backbone
from czsl_core.plugins.local import FILE, PYTHON
from czsl_core.plugins.registry import registry
from czsl_core.runs.folder import RunFolder
from czsl_core.settings.settings import Choice, Settings

_LIBRARIES = ("torch", "pillow", "accelerate", "safetensors", "numpy")
_MODEL_LIBRARIES = ("torchvision", "transformers", "timm", "open_clip", "peft")


def describe(settings: Settings, backbone: Backbone) -> dict[str, Any]:
    parts = [
        {
            "kind": choice.kind,
            "name": choice.entry.name,
            "package": choice.entry.package,
            "version": choice.entry.version,
            "key": part_key(choice),
            "code": _code_of(choice),
            "state_version": choice.cls.state_version,
            "uses_held_out_pairs": choice.cls.uses_held_out_pairs and choice.active,
        }
        for choice in settings.choices
    ]
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    loaded = (sys.modules[name] for name in _MODEL_LIBRARIES if name in sys.modules)
    versions |= {module.__name__: getattr(module, "__version__", "") for module in loaded}
    return {
        "parts": parts,
        "settings": settings.flat(),
        "rules": asdict(settings.rules),
        "retired_settings": {},
        "plugin_settings": {key: package for key, (_, package) in registry().settings.items()},
        "backbone_digest": backbone.digest,
        "versions": {"python": platform.python_version(), **versions},
    }


def changed_parts(folder: RunFolder, settings: Settings) -> list[str]:
    """Name the parts whose code is not what the run recorded. It may still compute the same."""
    recorded = _recorded_code(folder)
    return [
        f"the {choice.kind} '{choice.entry.name}'"
        for choice in settings.choices
        if recorded.get(part_key(choice)) not in (None, _code_of(choice))
    ]


def mark_mixed_code(info: dict[str, Any], earlier: RunFolder) -> None:
    """Give a part that was edited in mid-run a hash of its own, as it is of neither code."""
    recorded = _recorded_code(earlier)
    for part in info["parts"]:
        before = recorded.get(part["key"])
        if before not in (None, part["code"]):
            part["code"] = hashlib.sha256(f"{before} {part['code']}".encode()).hexdigest()[:16]


def _recorded_code(folder: RunFolder) -> dict[str, str | None]:
    """Return each part's hash by its key. Runs before format 4 have None."""
    return {part["key"]: part.get("code") for part in folder.info["parts"]}


def _code_of(choice: Choice) -> str:
    return code_digest(choice.cls, outside=("torch", "czsl_core"))


def state_versions(info: dict[str, Any]) -> dict[str, int]:
    return {part["key"]: part["state_version"] for part in info["parts"]}


def qualified_part_names(folder: RunFolder) -> dict[tuple[str, str], str]:
    """Map (kind, NAME) to PACKAGE/NAME for a run's parts, or raise with what to install."""
    names = {}
    for part in folder.info["parts"]:
        kind = part["kind"]
        name = part["name"]
        qualified = f"{part['package']}/{name}"
        if registry().named(kind, qualified):
            names[kind, name] = qualified
        elif part["version"] not in (FILE, PYTHON) or not registry().named(kind, name):
            advice = _how_to_get(part["package"], part["version"])
            raise UserError(f"The run {folder.path} uses the {kind} '{name}'. {advice}.")
    return names


def _how_to_get(package: str, version: str) -> str:
    if version == FILE:
        advice = f"Add --plugin with the path of {package}.py"
    elif version == PYTHON:
        advice = "Give its class in `plugins`, or its file with --plugin"
    else:
        advice = f"Install {package} {version}"
    failure = registry().failures.get(package)
    if failure:
        advice += f"; it is there, and failed to load ({failure})"
    return advice


def check_backbone(folder: RunFolder, backbone: Backbone) -> None:
    if backbone.digest != folder.info["backbone_digest"]:
        raise UserError(
            f"The backbone's weights are not those that {folder.path} was trained on "
            f"({folder.info['settings']['parts.backbone']}). Their digest is {backbone.digest}, "
            f"not {folder.info['backbone_digest']}."
        )


def check_data(stored: Dataset, found: Dataset) -> None:
    """Raise `UserError` if photos, labels or splits differ. The whole folder may have moved."""
    change = data_change(stored.with_partial_rows(), found.with_partial_rows())
    if change:
        raise UserError(f"The data has changed since the run began. {change}")
