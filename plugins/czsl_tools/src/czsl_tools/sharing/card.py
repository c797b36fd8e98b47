"""The model card of a shared run. It is written from the shared folder alone."""

import re
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from czsl_core import RunFolder, utils
from czsl_tools.sharing.content import CALIBRATION
from czsl_tools.sharing.settings import PLACEHOLDER

_METRICS = {
    "auc": "AUC",
    "best_hm": "Best HM",
    "best_seen": "Best seen",
    "best_unseen": "Best unseen",
}
_SPLIT_NAMES = {"val": "validation", "test": "test"}
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def model_card(folder: RunFolder) -> str:
    """Return the text of README.md, with the YAML front matter that the Hugging Face hub reads."""
    info = folder.info
    dataset = folder.dataset
    label_photos = info["shared"]["label_photos"]
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["text"] = _as_text
    environment.filters["count"] = "{:,}".format
    template = resources.files("czsl_tools.sharing").joinpath("card.md.jinja").read_text("utf-8")
    references = None
    if folder.has(CALIBRATION):
        references = len(folder.read(CALIBRATION)["references"])
    return environment.from_string(template).render(
        front_matter=_front_matter(folder),
        shared=info["shared"],
        top_k=info["settings"]["evaluation.top_k"],
        metric_titles=list(_METRICS.values()),
        metric_rows=_metric_rows(folder.metrics),
        attributes=_counted(dataset.attributes, label_photos["attributes"]),
        objects=_counted(dataset.objects, label_photos["objects"]),
        seen_pairs=len(dataset.pairs["train"]),
        backbone=_backbone(info["settings"]),
        backbone_digest=info["backbone_digest"],
        parts=[part for part in info["parts"] if part["kind"] not in ("backbone", "evaluator")],
        packages=sorted({part["package"] for part in info["parts"]} - info["plugin_files"].keys()),
        plugin_files=[f"{package}.py" for package in info["plugin_files"]],
        flags=_flags(info),
        keywords=_keywords(info),
        references=references,
    )


def _as_text(name: str) -> str:
    """Return a user's text on one line, with a backslash before all that Markdown could act on."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(utils.printable(name).split()))


def _front_matter(folder: RunFolder) -> str:
    dataset_name = "czsl's demo set" if folder.info["shared"]["is_demo"] else "Unnamed photos"
    top_k = folder.info["settings"]["evaluation.top_k"]
    results = [
        EvalResult(
            task_type="image-classification",
            dataset_type="custom",
            dataset_name=dataset_name,
            dataset_split=_SPLIT_NAMES[split],
            metric_type=key,
            metric_name=f"{title} (closed world, top-{top_k})",
            metric_value=round(worlds["closed"][key], 2),
        )
        for split, worlds in folder.metrics.items()
        for key, title in _METRICS.items()
        if worlds["closed"][key] is not None
    ]
    data = ModelCardData(
        library_name="czsl",
        pipeline_tag="image-classification",
        tags=["compositional-zero-shot-learning"],
        model_name="czsl run",
        eval_results=results or None,
    )
    return data.to_yaml()


def _metric_rows(metrics: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    for split, worlds in metrics.items():
        for world, entry in worlds.items():
            values = [*(entry[key] for key in _METRICS), entry["exact"]["auc"]]
            cells = ["–" if value is None else f"{value:.1f}" for value in values]
            rows.append([_SPLIT_NAMES[split], world.replace("_", ", "), *cells])
    return rows


def _counted(names: Sequence[str], counts: Sequence[int]) -> list[str]:
    """Return each label as text, with its number of training photos."""
    return [f"{_as_text(name)} ({count:,})" for name, count in zip(names, counts, strict=True)]


def _backbone(settings: Mapping[str, Any]) -> str:
    return settings["parts.backbone"].replace(f":{PLACEHOLDER}", "")


def _flags(info: Mapping[str, Any]) -> list[str]:
    """Return the flags that a recipient has to add to each command."""
    flags = []
    for key in info["shared"]["local_files"]:
        if key == "parts.backbone":
            flags.append(f"--backbone {_backbone(info['settings'])}:PATH")
        else:
            flags.append(f"--set {key}=PATH")
    return flags + [f"--plugin {package}.py" for package in info["plugin_files"]]


def _keywords(info: Mapping[str, Any]) -> list[str]:
    """Return the same as keywords of `load_run`."""
    keywords = []
    local_files = info["shared"]["local_files"]
    if "parts.backbone" in local_files:
        keywords.append(f"backbone='{_backbone(info['settings'])}:PATH'")
    overrides = {key: "PATH" for key in local_files if key != "parts.backbone"}
    if overrides:
        keywords.append(f"overrides={overrides}")
    if info["plugin_files"]:
        keywords.append(f"plugins={[f'{package}.py' for package in info['plugin_files']]}")
    return keywords
