"""Grouping of runs that differ only in their seed into one row."""

import hashlib
import json
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from czsl_core import PART_KINDS, Dataset, RunFolder, plain_name
from czsl_tools.comparison.finding import NamedRun

_NOT_OF_THE_METHOD = ("runtime.", "data.", "train.seed", "evaluation.scores", "evaluation.answers")


@dataclass
class Row:
    name: str
    runs: list[RunFolder]
    settings: dict[str, Any]
    """The settings that can change a metric, except the seed."""
    split: str
    """A digest of the photos, their labels and their splits."""

    @property
    def seeds(self) -> list[int]:
        return [_seed(run) for run in self.runs]

    @property
    def has_outcomes(self) -> bool:
        """Whether each run has its photos' answers, for intervals and pairing."""
        return not any(run.is_shared for run in self.runs)

    def has(self, split: str, world: str = "closed") -> bool:
        return all(world in run.metrics.get(split, {}) for run in self.runs)

    @property
    def validation_auc(self) -> dict[str, Any]:
        return spread([run.metrics["val"]["closed"]["exact"]["auc"] for run in self.runs])


def spread(values: Sequence[float]) -> dict[str, Any]:
    """Return the mean, the sample standard deviation (None for one value) and the values."""
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "deviation": deviation, "values": list(values)}


def rows_of(found: Sequence[NamedRun], each: bool = False, distinct: bool = True) -> list[Row]:
    """Group runs into rows. A repeated seed starts a new row: it says nothing of the deviation."""
    rows: list[Row] = []
    for one in found:
        run = one.folder
        seed = _seed(run)
        settings = _settings(run)
        split = split_digest_of(run)
        alike = [
            row
            for row in rows
            if (row.settings, row.split) == (settings, split) and seed not in row.seeds
            if row.runs[0].info["backbone_digest"] == run.info["backbone_digest"]
        ]
        if alike and not each:
            alike.sort(key=lambda row: row.name != one.name)
            alike[0].runs = sorted([*alike[0].runs, run], key=_seed)
        else:
            rows.append(Row(one.name, [run], settings, split))
    if distinct:
        disambiguate_names(rows)
    return rows


def photo_keys(dataset: Dataset) -> list[tuple[int, str, int, int]]:
    """Return a key that identifies each photo, wherever its file is and whatever its format."""
    columns = dataset.splits.tolist(), dataset.digests, *dataset.labels.T.tolist()
    return list(zip(*columns, strict=True))


def split_digest(dataset: Dataset) -> str:
    names = [list(map(plain_name, each)) for each in (dataset.attributes, dataset.objects)]
    pairs = {split: each.tolist() for split, each in dataset.pairs.items()}
    text = json.dumps([names, pairs, sorted(photo_keys(dataset))], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def split_digest_of(run: RunFolder) -> str:
    """Return the digest of a run's split. A shared run has no photos, and stores it."""
    if run.is_shared:
        return run.info["shared"]["split_digest"]
    # Read through a folder of its own, so that hundreds of splits do not stay in memory.
    return split_digest(RunFolder(run.path).dataset)


def is_of_demo(run: RunFolder) -> bool:
    """Return whether a run was trained on the built-in demo set."""
    if run.is_shared:
        return run.info["shared"]["is_demo"]
    return run.info["settings"]["data.path"] is None


def _data_name(run: RunFolder) -> str:
    if is_of_demo(run):
        return "demo"
    return run.info["settings"]["data.path"] or "not shared"


def differing_settings(rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """Return the settings that differ, by key then row. Part options count only where used."""
    differing = {}
    for key in dict.fromkeys(key for row in rows for key in row.settings):
        values = {row.name: row.settings[key] for row in rows if key in row.settings}
        lacking = len(values) < len(rows) and key.partition(".")[0] not in PART_KINDS
        if lacking or len({json.dumps(value) for value in values.values()}) > 1:
            differing[key] = values
    if len({row.split for row in rows}) > 1:
        data = {row.name: f"{_data_name(row.runs[0])} ({row.split})" for row in rows}
        differing = {"data": data, **differing}
    digests = {row.name: row.runs[0].info["backbone_digest"] for row in rows}
    if len(set(digests.values())) > 1 and "parts.backbone" not in differing:
        differing["backbone digest"] = digests
    return differing


def _seed(run: RunFolder) -> int:
    return run.info["settings"]["train.seed"]


def _settings(run: RunFolder) -> dict[str, Any]:
    """Return the settings without the seed, the data (compared by digest) and the runtime.

    The precision is the only runtime setting that is kept. A hash of each part's code is added.
    """
    files = run.info["plugin_files"]
    code = {}
    for part in run.info["parts"]:
        digest = files.get(part["package"]) or part.get("code")
        if digest:
            code[f"{part['kind']}.{part['name']}.code"] = digest[:8]
    return code | {
        key: value
        for key, value in run.info["settings"].items()
        if key == "runtime.precision" or not key.startswith(_NOT_OF_THE_METHOD)
    }


def disambiguate_names(rows: list[Row]) -> None:
    """Rename rows that share a name after their first run's folder."""
    names = Counter(row.name for row in rows)
    for row in rows:
        if names[row.name] > 1:
            row.name = row.runs[0].path.as_posix()
