"""What a shared run holds. Only what is named here is copied, so nothing new can leak into it."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from czsl_core import SPLITS, Dataset, RunFolder, Settings
from czsl_tools.comparison.rows import is_of_demo, split_digest_of
from czsl_tools.sharing.settings import has_no_text, withheld_keys

CALIBRATION = "calibration.safetensors"
_RECALIBRATION = "recalibration.safetensors"
_TENSOR_FILES = ("weights.safetensors", "words.safetensors", "probe.safetensors", CALIBRATION)
_UNSEEN_SHARES = "unseen_shares.json"

_FACTS = (
    "rules",
    "backbone_digest",
    "versions",
    "has_words",
    "best_epoch",
    "score_weights",
    "biases",
    "fixed_biases",
    "feasibility_threshold",
    "training_seconds",
    "device",
    "processes",
    "parameters",
)
"""What is kept of run.json as it is."""
_PART_FACTS = (
    "kind",
    "name",
    "package",
    "version",
    "key",
    "code",
    "state_version",
    "uses_held_out_pairs",
)
_METRIC_KEYS = (
    *("val", "test"),
    *("closed", "open", "open_feasible", "closed_adapted", "open_adapted"),
    *("auc", "best_hm", "best_seen", "best_unseen", "exact", "interval", "top_k", "photos"),
    *("calibrated", "bias", "accuracy", "seen", "unseen", "hm", "columns"),
    *("attribute_accuracy", "object_accuracy"),
    *("unseen_attribute_accuracy", "unseen_object_accuracy"),
)
"""The protocol's own keys in metrics.json. An evaluator's might be the names of photos."""


def shared_info(folder: RunFolder, settings: Settings) -> dict[str, Any]:
    """Return the content of run.json, given the shared run's settings."""
    info = folder.info
    flat = settings.flat()
    evaluators = {(each.entry.package, each.entry.name) for each in settings.of_kind("evaluator")}
    parts = [
        {key: part[key] for key in _PART_FACTS if key in part}
        for part in info["parts"]
        if part["kind"] != "evaluator" or (part["package"], part["name"]) in evaluators
    ]
    packages = {part["package"] for part in parts}
    backbone_keys = ("parts.backbone", "backbone.")
    local_files = [key for key in withheld_keys(flat) if key.startswith(backbone_keys)]
    return {
        **{key: info[key] for key in _FACTS},
        "parts": parts,
        "settings": flat,
        "plugin_settings": {k: each for k, each in info["plugin_settings"].items() if k in flat},
        "plugin_files": {k: each for k, each in info["plugin_files"].items() if k in packages},
        "retired_settings": {},
        "earlier_settings": [],
        "source_run": None,
        "shared": {
            **_facts_of_data(folder),
            "local_files": local_files,
            "had_other_metric": _had_other_metric(folder, settings),
        },
    }


def _had_other_metric(folder: RunFolder, settings: Settings) -> bool:
    """Return whether the run's `train.metric` is left out, along with its evaluator."""
    if folder.is_shared and folder.info["shared"].get("had_other_metric"):
        return True
    shared = settings.config.train.metric
    return bool(folder.info["settings"].get("train.metric", shared) != shared)


def _facts_of_data(folder: RunFolder) -> dict[str, Any]:
    if folder.is_shared:
        keys = "photos", "label_photos", "split_digest", "is_demo"
        return {key: folder.info["shared"][key] for key in keys}
    dataset = folder.dataset
    photos = {split: dataset.count_photos(dataset.ids(split)) for split in SPLITS}
    return {
        "photos": photos | {"partly_labelled": dataset.count_partial_photos()["train"]},
        "label_photos": _photos_by_label(dataset),
        "split_digest": split_digest_of(folder),
        "is_demo": is_of_demo(folder),
    }


def _photos_by_label(dataset: Dataset) -> dict[str, list[int]]:
    """Count each label's training photos. A photo may have several rows and several attributes."""
    attributes: list[set[int]] = [set() for _ in dataset.attributes]
    objects: list[set[int]] = [set() for _ in dataset.objects]
    for row in dataset.ids("train").tolist():
        photo = int(dataset.first_rows[row])
        attribute, object_ = dataset.labels[row]
        objects[object_].add(photo)
        for each in (attribute, *dataset.other_attributes.get(row, ())):
            attributes[each].add(photo)
    return {"attributes": list(map(len, attributes)), "objects": list(map(len, objects))}


def shared_dataset(dataset: Dataset) -> Dataset:
    """Return the labels of the training rows, which parts are built from, without their photos."""
    train = dataset.only(dataset.ids("train"))
    count = len(train.labels)
    return Dataset(
        root=Path(),
        images=("",) * count,
        digests=("",) * count,
        attributes=train.attributes,
        objects=train.objects,
        labels=train.labels,
        splits=train.splits,
        pairs=train.pairs,
        columns=train.columns,
        attribute_columns=train.attribute_columns,
        other_attributes=train.other_attributes,
        titles=train.titles,
    )


def shared_files(folder: RunFolder) -> dict[str, Any]:
    """Return the content of the other files by name, in the form that `RunFolder.write` takes."""
    files: dict[str, Any] = {}
    for name in filter(folder.has, _TENSOR_FILES):
        is_replaced = name == CALIBRATION and folder.has(_RECALIBRATION)
        tensors = folder.read(_RECALIBRATION if is_replaced else name)
        files[name] = {key: tensor.contiguous().clone() for key, tensor in tensors.items()}
    if folder.has(_UNSEEN_SHARES):
        files[_UNSEEN_SHARES] = [float(share) for share in folder.read(_UNSEEN_SHARES)]
    files["history.json"] = []
    files["metrics.json"] = _numbers(folder.metrics, {*_METRIC_KEYS, *folder.dataset.columns})
    return files


def _numbers(metrics: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Return the numbers of nested metrics that are reached through `keys` alone."""
    kept: dict[str, Any] = {}
    for key, value in metrics.items():
        if key not in keys:
            continue
        if isinstance(value, dict):
            kept[key] = _numbers(value, keys)
        elif has_no_text(value):
            kept[key] = value
    return kept
