"""The section with the stored metrics, as tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from czsl_core import Section
from czsl_report.evidence import Evidence
from czsl_report.page import Page
from czsl_report.summary import HEADLINE, SPLIT_NAMES, WORLD_NAMES

_PROTOCOL = ("exact", "calibrated", "interval", "photos", "columns", "calibration")
_PRIMITIVES = {
    "attribute_accuracy": "Attribute",
    "object_accuracy": "Object",
    "unseen_attribute_accuracy": "Attribute, unseen photos",
    "unseen_object_accuracy": "Object, unseen photos",
}
_CALIBRATED = {"accuracy": "All", "seen": "Seen", "unseen": "Unseen", "hm": "HM"}


class Metrics(Section):
    """Tables of metrics.json. A report on validation data leaves the test metrics out."""

    title, order = "Metrics", 10

    def write(self, evidence: Evidence, page: Page) -> None:
        rows = {}
        for split in dict.fromkeys([evidence.split, "val"]):
            for world, metrics in evidence.metrics[split].items():
                world_name = WORLD_NAMES.get(world, world)
                rows[SPLIT_NAMES[split], world_name] = metrics
                for column, column_metrics in metrics.get("columns", {}).items():
                    rows[SPLIT_NAMES[split], f"{world_name}, {column}"] = column_metrics
        text = (
            f"Top-{evidence.outcome.top_k}, in percent. A bias is added to the score of every "
            "unseen pair. The first four metrics follow the published protocol, which tries about "
            "20 biases; the exact ones try them all."
        )
        if any("interval" in metrics for metrics in rows.values()):
            text += (
                " In brackets is the 95% interval from resampling whole pairs, which does not "
                "cover training with another seed."
            )
        page.text(text)
        page.table(
            ["Split", "World", *HEADLINE.values(), "Exact AUC", "Exact best HM"],
            [
                [*key, *_percents(each, HEADLINE), _exact(each, "auc"), _exact(each, "best_hm")]
                for key, each in rows.items()
            ],
            "Over all biases",
        )
        page.heading("Accuracy at the bias chosen on validation data")
        page.text(
            "This is what a deployed model gets. The last two columns alone are taken with unseen "
            "pairs as the only candidates."
        )
        page.table(
            ["Split", "World", "Bias", *_CALIBRATED.values(), *_PRIMITIVES.values()],
            [
                [
                    *key,
                    f"{each['calibrated']['bias']:.3f}",
                    *_percents(each["calibrated"], _CALIBRATED),
                    *_percents(each, _PRIMITIVES),
                ]
                for key, each in rows.items()
            ],
        )
        others = [
            [*key, name, *metric]
            for key, each in rows.items()
            for name, own in each.items()
            if isinstance(own, dict) and name not in _PROTOCOL
            for metric in _numbers(own)
        ]
        if others:
            header = ["Split", "World", "Evaluator", "Metric", "Value"]
            page.table(header, others, "Other evaluators' metrics", folded=True)


def _percents(metrics: Mapping[str, Any], keys: Mapping[str, str]) -> list[str | None]:
    return [None if metrics[key] is None else f"{metrics[key]:.1f}" for key in keys]


def _exact(metrics: Mapping[str, Any], key: str) -> str:
    interval = " ({:.1f}–{:.1f})".format(*metrics["interval"][key]) if "interval" in metrics else ""
    return "–" if metrics["exact"][key] is None else f"{metrics['exact'][key]:.1f}{interval}"


def _numbers(metrics: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Yield the scalar metrics, alone or grouped. Lists and per-label tables are left out."""
    for key, value in metrics.items():
        group = {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {}
        yield from (
            (k, v) for k, v in (group or {key: value}).items() if isinstance(v, int | float)
        )
