"""All that czsl knows of earlier run formats. Each function returns today's format, in memory.

docs/runs.md says how the formats differ, and the tests keep a stored run of each.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from czsl_core.common.options import NONE, flatten, merge, nest, without

FORMAT = 4
"""The format that this czsl writes."""


@dataclass(frozen=True)
class StoredRules:
    """How a run's weights were trained to see a photo. No flag or recipe sets these."""

    map_version: int = 3
    """How feature maps are read. In versions 1 and 2, tokens that a part appends are treated as
    patches. In version 1, every part also gets the finest grid that any part asks for."""
    colour_profiles: bool = True
    """Whether a photo's colour profile is applied. Format 1 ignored it."""


RETIRED_SETTINGS = {"data.version": 3, "tuning.map_version": 3, "tuning.resize_first": True}
"""Settings that formats 2 and 3 had, each with the value that czsl now always follows."""

_AUGMENTATIONS = ("random_flip", "random_perspective", "random_rotation")
_FORMAT_1_SETTINGS = {
    "data": {"version": 1, "missing": []},
    "train": {"keep": "best"},
    "evaluation": {"bias": "best-hm"},
}
_NOW_IN_PLUGINS = {
    "train.folds": ("czsl_deploy", NONE),
    "train.start_from": ("czsl_deploy", NONE),
    "train.start_share": ("czsl_deploy", 0.4),
    "train.refit_of": ("czsl_deploy", NONE),
    "train.zero_shot_floor": ("czsl_clip", False),
    "tuning.random_crop": ("czsl_data", False),
    "tuning.crop_area": ("czsl_data", NONE),
    **{f"tuning.{name}": ("czsl_data", 0) for name in _AUGMENTATIONS},
    "runtime.trackers": ("czsl_tools", []),
}
"""Settings that the core had up to format 2, each with its package and its default."""
_MOVED = {"long-tail": "czsl_report", "hubness": "czsl_report", "nearest-seen": "czsl_words"}
"""Parts that the core had up to format 2, each with its package."""
_FORMAT_1_ADAPTER = re.compile(
    r".*?\.(\d+)\..*\b(?:(q|k|v|o)(?:uery|ey|alue|_proj|ut_proj|utput\.dense))\.(lora_[AB])\..*"
)
_ROLES = {"q": "query", "k": "key", "v": "value", "o": "output"}


def recipe(tables: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a recipe in today's settings, without the `RETIRED_SETTINGS`."""
    if _is_of_format_1_or_2(tables):
        flat = flatten(tables)
        optional = [key for key, (_, value) in _NOW_IN_PLUGINS.items() if flat.get(key) == value]
        tables = {**_settings(tables, None), "optional": optional}
    return _without_retired(tables)


def _without_retired(tables: Mapping[str, Any]) -> dict[str, Any]:
    data = tables.get("data")
    # Before version 3, this value meant that no column was named, and not that none be used.
    if isinstance(data, dict) and data.get("version") in (1, 2):
        is_unset = data.get("group_column") in (None, NONE)
        if is_unset:
            tables = merge(tables, {"data": {"group_column": "auto"}})
    return without(tables, RETIRED_SETTINGS)


def retired_settings(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the `RETIRED_SETTINGS` that a recipe has at a value which no longer holds."""
    if _is_of_format_1_or_2(tables):
        tables = _settings(tables, None)
    return _outdated(flatten(tables))


def _outdated(flat: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: flat[key]
        for key, current in RETIRED_SETTINGS.items()
        if key in flat and flat[key] != current
    }


def _is_of_format_1_or_2(tables: Mapping[str, Any]) -> bool:
    """Return whether czsl wrote this recipe before it listed the `optional` settings."""
    is_whole = all(isinstance(tables.get(name), dict) for name in ("versions", "tuning", "data"))
    return is_whole and "optional" not in tables


def _settings(tables: Mapping[str, Any], run_format: int | None) -> dict[str, Any]:
    """Return the settings of format 1 or 2 as format 3 has them."""
    text = json.dumps(tables, default=str)
    # A recipe has PACKAGE/NAME where another package registered the same name.
    for name, package in _MOVED.items():
        text = text.replace(f'"czsl_core/{name}"', f'"{package}/{name}"')
    tables = json.loads(text)
    if any(map(tables["tuning"].get, _AUGMENTATIONS)):
        tables = merge({"tuning": {"resize_first": False}}, tables)
    implied_format = 2
    if "version" not in tables["data"]:
        implied_format = 1
        tables = merge(_FORMAT_1_SETTINGS, tables)
    return merge({"tuning": {"map_version": run_format or implied_format}}, tables)


def run_info(info: dict[str, Any]) -> dict[str, Any]:
    """Complete the content of a run.json. Its "format" stays the one that was stored."""
    if "rules" in info:
        return info
    settings = flatten(_settings(nest(info["settings"]), info["format"]))
    rules = StoredRules(settings["tuning.map_version"], settings["data.version"] > 1)
    lacking: dict[str, Any] = {
        "has_words": any(part["kind"] == "words" for part in info["parts"]),
        "score_weights": {},
        "fixed_biases": bool(settings.get("train.folds")),
        "source_run": settings.get("train.refit_of"),
        "checksums": {},
        "plugin_files": {},
        "plugin_settings": {key: package for key, (package, _) in _NOW_IN_PLUGINS.items()},
        "earlier_settings": [],
    }
    changed = {
        "parts": [_in_its_package(part) for part in info["parts"]],
        "settings": flatten(_without_retired(nest(settings))),
        "rules": asdict(rules),
        "retired_settings": _outdated(settings),
    }
    return lacking | info | changed


def _in_its_package(part: dict[str, Any]) -> dict[str, Any]:
    if part["package"] == "czsl_core" and part["name"] in _MOVED:
        return part | {"package": _MOVED[part["name"]]}
    return part


def first_format(info: Mapping[str, Any]) -> int:
    """Return the format in which a run was begun. A resume stores it again in today's."""
    return info.get("first_format", info["format"])


def split(content: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the content of a split.json, given its run's flat `settings`."""
    lists = "columns", "attribute_columns", "other_attributes", "former_pairs", "groups"
    tables = "former_photos", "group_names", "titles"
    lacking: dict[str, Any] = dict.fromkeys(lists, ())
    lacking |= {key: {} for key in tables}
    lacking["is_drawn"] = bool(settings.get("data.split_seed") or settings.get("data.resplit"))
    lacking["partial"] = None
    return lacking | content


def tensors(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Return a file of tensors as today's format has it. Only a calibration's has changed."""
    if not name.endswith("calibration.safetensors"):
        return stored
    if "spreads" not in stored:  # Distances from the references were not scaled.
        references = stored["references"].float()
        stored = stored | {"spreads": references.new_ones(len(references))}
    if "clusters" in stored:
        stored = _held_out_answers(stored)
    return stored


def _held_out_answers(stored: dict[str, Any]) -> dict[str, Any]:
    zeros = stored["right"][:, :2].long() * 0  # [N, 2]
    # Format 2 stored no labels of its held-out answers, so they get -2.
    lacking = {"labels": zeros - 2, "weights": zeros[:, 0] + 1.0, "columns": zeros[:, 0]}
    migrated = lacking | stored
    # Today each unseen pair weighs the same. Which were unseen was not stored, so all pairs do.
    true_pair = migrated.pop("clusters")
    weights = migrated["weights"].clone()
    for column in migrated["columns"].unique():
        rows = migrated["columns"] == column
        balanced = weights[rows] / true_pair[rows].bincount(weights[rows])[true_pair[rows]]
        weights[rows] = balanced * weights[rows].sum() / balanced.sum()
    return migrated | {"weights": weights, "seen": zeros[:, 0].bool()}


def weights(state: Mapping[str, Any], keys: Iterable[str]) -> Mapping[str, Any]:
    """Give each tuner among the parts' `keys` the tensors that an encoder stored under its name."""
    for key in keys:
        is_stored = any(name.startswith(f"{key}/") for name in state)
        if key.startswith("tuner/") and not is_stored:
            tuner = re.escape(key.removeprefix("tuner/"))
            encoder_prefix = re.compile(rf"^encoder/[^/]+/(?={tuner}\.)")
            state = {encoder_prefix.sub(f"{key}/", name): each for name, each in state.items()}
    return state


def history(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Complete a history. Up to format 2, an epoch's validation metrics were all exact ones."""
    completed = []
    for entry in entries:
        metrics = entry["val"]
        if metrics:
            entry = entry | {"val": {"exact": metrics, **metrics}}
        completed.append(entry)
    return completed


def adapter_name(name: str) -> str:
    """Return today's name for a LoRA tensor that format 1 stored under its module's name."""
    old = _FORMAT_1_ADAPTER.fullmatch(name)
    if not old:
        return name
    block, role, matrix = old.groups()
    return f"block{int(block) + 1}.{_ROLES[role]}.{matrix}"
