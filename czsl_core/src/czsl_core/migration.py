"""All that czsl knows of earlier run formats. Each function returns today's format, in memory.

docs/runs.md says how the formats differ, and the tests keep a stored run of each.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from czsl_core.common.options import NONE, flatten, merge, nest

FORMAT = 4
"""The format that this czsl writes."""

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


def recipe(tables: Mapping[str, Any], run_format: int | None = None) -> Mapping[str, Any]:
    """Add to a recipe that an earlier czsl wrote the values of the settings that came later.

    Such a recipe has a table of `versions` and no list of `optional` settings. Any other is
    returned as it is. Without the `run_format` of its run, its settings show the format.
    """
    is_whole = all(isinstance(tables.get(name), dict) for name in ("versions", "tuning", "data"))
    if not is_whole or "optional" in tables:
        return tables
    flat = flatten(tables)
    optional = [key for key, (_, default) in _NOW_IN_PLUGINS.items() if flat.get(key) == default]
    return {**_settings(tables, run_format), "optional": optional}


def _settings(tables: Mapping[str, Any], run_format: int | None) -> dict[str, Any]:
    text = json.dumps(tables, default=str)
    for name, package in _MOVED.items():  # A recipe has it where another package claims the name.
        text = text.replace(f'"czsl_core/{name}"', f'"{package}/{name}"')
    tables = json.loads(text)
    if any(map(tables["tuning"].get, _AUGMENTATIONS)):
        tables = merge({"tuning": {"resize_first": False}}, tables)
    if (guess := 2 if "version" in tables["data"] else 1) == 1:
        tables = merge(_FORMAT_1_SETTINGS, tables)
    return merge({"tuning": {"map_version": run_format or guess}}, tables)


def run_info(info: dict[str, Any]) -> dict[str, Any]:
    """Complete the content of a run.json. Its "format" stays the one that was stored."""
    if not is_earlier(info):
        return info
    lacking = {
        "has_words": any(part["kind"] == "words" for part in info["parts"]),
        "score_weights": {},
        "fixed_biases": bool(info["settings"].get("train.folds")),
        "source_run": info["settings"].get("train.refit_of"),
        "checksums": {},
        "plugin_files": {},
        "plugin_settings": {key: package for key, (package, _) in _NOW_IN_PLUGINS.items()},
        "earlier_settings": [],
    }
    parts = [
        part | {"package": _MOVED[part["name"]]}
        if part["package"] == "czsl_core" and part["name"] in _MOVED
        else part
        for part in info["parts"]
    ]
    return (
        lacking
        | info
        | {"parts": parts, "settings": flatten(_settings(nest(info["settings"]), info["format"]))}
    )


def is_earlier(info: Mapping[str, Any]) -> bool:
    """Return whether a run.json is of an earlier format."""
    return bool(info["format"] < FORMAT)


def split(content: dict[str, Any]) -> dict[str, Any]:
    """Complete the content of a split.json."""
    lists = "columns", "attribute_columns", "other_attributes", "former_pairs", "groups"
    tables = "former_photos", "group_names", "titles"
    return {**dict.fromkeys(lists, ()), **{key: {} for key in tables}, **content}


def tensors(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Complete a file of tensors. Format 2 kept no labels of its held-out answers: they are -2."""
    if name != "calibration.safetensors" or "labels" in stored:
        return stored
    zeros = stored["right"][:, :2].long() * 0
    return {"labels": zeros - 2, "weights": zeros[:, 0] + 1.0, "columns": zeros[:, 0], **stored}


def weights(state: Mapping[str, Any], keys: Iterable[str]) -> Mapping[str, Any]:
    """Give each tuner among the parts' `keys` the tensors that an encoder stored under its name."""
    for key in (key for key in keys if key.startswith("tuner/")):
        if not any(name.startswith(f"{key}/") for name in state):
            owned = rf"^encoder/[^/]+/(?={re.escape(key.removeprefix('tuner/'))}\.)"
            state = {re.sub(owned, f"{key}/", name): each for name, each in state.items()}
    return state


def history(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Complete a history. Up to format 2, an epoch's validation metrics were all exact ones."""
    return [e | {"val": {"exact": e["val"]} | e["val"]} if e["val"] else e for e in entries]


def adapter_name(name: str) -> str:
    """Return today's name for a LoRA tensor that format 1 stored under its module's name."""
    old = _FORMAT_1_ADAPTER.fullmatch(name)
    return f"block{int(old[1]) + 1}.{_ROLES[old[2]]}.{old[3]}" if old else name
