"""The section with the settings and versions needed to repeat the run."""

import json
import math
from typing import Any

from czsl_core import Section
from czsl_report.evidence import Evidence
from czsl_report.page import Page


class SettingsAndVersions(Section):
    """The settings and versions that the run stored, not those where the report is written."""

    title, order = "Settings and versions", 1000

    def write(self, evidence: Evidence, page: Page) -> None:
        info, data = evidence.folder.info, evidence.dataset
        facts = {
            "Weights that learn": info["parameters"]["trained"],
            "All weights": info["parameters"]["total"],
            "Epochs trained": len(evidence.history),
            "Epoch kept": info["best_epoch"] if evidence.history else None,
            "Training time": f"{info['training_seconds']:,.0f} s",
            "Device": info["device"],
            "Processes": info["processes"],
            "Backbone digest": info["backbone_digest"],
            **{f"Rows left out: {reason}": count for reason, count in data.left_out.items()},
        }
        if info["feasibility_threshold"] is not None:
            facts["Feasibility threshold"] = info["feasibility_threshold"]
        page.table(["Fact", "Value"], facts.items(), "The run")
        packages = {part["package"]: part["version"] for part in info["parts"]}
        versions = dict(sorted(packages.items())) | info["versions"]
        page.table(["Package", "Version"], versions.items(), "Versions")
        page.heading("Every setting")
        page.text(
            "Defaults are included, under the keys that --set takes. To train it again, give the "
            "run's recipe.toml to czsl run --recipe."
        )
        rows = [(key, _as_typed(value)) for key, value in evidence.settings.items()]
        step = math.ceil(len(rows) / 3)
        for start in range(0, len(rows), step):
            page.table(["Setting", "Value"], rows[start : start + step])


def _as_typed(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
