"""What the commands give for the stored runs, and a script that rewrites the expected files.

    python tests/support/pinned_outputs.py acceptance    after a change to the acceptance rule
    python tests/support/pinned_outputs.py all           after a deliberate change to anything else

The files are in tests/stored/expected. A case's outputs are flattened to one value for each key.
The keys that the acceptance rule decides are in NAME.acceptance.json, and the rest in NAME.json.
"""

import argparse
import contextlib
import csv
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file, save_file

from kit import czsl, czsl_json

STORED = Path(__file__).parents[1] / "stored"
PHOTOS = [f"photos/images/{number:04}.png" for number in (12, 13, 16, 20, 22, 24, 33, 47)]
"""Test and training photos. A validation photo may lie exactly on a threshold."""
ACCEPT = 0.6
"""Low enough that so few held-out photos let some answers pass."""


@dataclass(frozen=True)
class Case:
    """A stored run, and what its commands need."""

    folder: str
    labels: str = "photos/labels.csv"
    table: str = "photos/to-tag.csv"
    backbone: str = "timm:backbone"
    new_attribute: str | None = None
    needs_calibration: bool = False
    is_stopped: bool = False

    @property
    def flags(self):
        return ["--backbone", self.backbone, "--device", "cpu"]


CASES = {
    "format-1": Case("format-1/finished", needs_calibration=True),
    "format-2": Case("format-2/finished"),
    "format-3": Case("format-3/finished"),
    "two-columns": Case(
        "format-3-more/two-columns",
        labels="photos/two-columns.csv",
        table="photos/two-columns-to-tag.csv",
    ),
    "text-tower": Case(
        "format-3-more/text-tower", backbone="open-clip:clip", new_attribute="brown"
    ),
    "stopped-in-folds": Case("format-3-more/stopped-in-folds", is_stopped=True),
}


def lay_out_inputs(folder):
    """Put the photos, the tables and both backbones into a folder."""
    shutil.copytree(STORED / "format-1/photos", folder / "photos")
    shutil.copytree(STORED / "format-1/backbone", folder / "backbone")
    shutil.copytree(STORED / "tables", folder / "photos", dirs_exist_ok=True)
    shutil.copytree(STORED / "clip", folder / "clip")
    # To keep the file small, it has 193 token vectors, which repeat over CLIP's 49,408 tokens.
    path = folder / "clip/open_clip_model.safetensors"
    weights = load_file(STORED / "clip" / path.name)
    weights["token_embedding.weight"] = weights["token_embedding.weight"].repeat(256, 1)
    save_file(weights, path)


def outputs(case, folder):
    """Run a case's commands on a copy of its run in an empty folder, and return what they give."""
    lay_out_inputs(folder)
    shutil.copytree(STORED / case.folder, folder / "run")
    with contextlib.chdir(folder):
        found = flatten(_run_commands(case))
    return {key: value for key, value in found.items() if not _depends_on_rounding(key)}


def _depends_on_rounding(key):
    """The thresholds and the limit of familiarity are values of validation photos themselves."""
    return ".val." in key and (".accept." in key or key.endswith(".familiar"))


def _run_commands(case):
    found = {}
    data = ["--data", case.labels, *case.flags]
    if case.is_stopped:
        czsl("run", "--resume", "--out", "run", *data)
        found["resumed"] = json.loads(Path("run/metrics.json").read_text())
    if case.needs_calibration:
        czsl("calibrate", "run", *data)

    predict = ["predict", "run", "--accept", ACCEPT, *case.flags]
    found["predict"] = czsl_json(*predict, *PHOTOS, "--top-k", 3)
    if case.new_attribute:
        new_word = ["--new-attribute", case.new_attribute]
        found["new_word"] = czsl_json(*predict, *PHOTOS[:3], "--top-k", 5, *new_word)

    czsl(*predict, case.table, "--out", "tagged.csv")
    with Path("tagged.csv").open(newline="", encoding="utf-8-sig") as file:
        found["tagged"] = [_with_numbers(row) for row in csv.DictReader(file)]

    if not case.is_stopped:
        found["evaluate"] = czsl_json("evaluate", "run", *data)
    return found


def _with_numbers(row):
    for column, cell in row.items():
        if cell and column.endswith("probability"):
            row[column] = float(cell)
    return row


def flatten(value, key=""):
    """Return nested dictionaries and lists as one, with keys such as `predict.0.image`."""
    if not value or not isinstance(value, dict | list):
        return {key: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    flat = {}
    for name, child in children:
        flat |= flatten(child, f"{key}.{name}".removeprefix("."))
    return flat


def part_of(found, *, acceptance):
    """Return the values that the acceptance rule decides, or all the others."""
    return {key: value for key, value in found.items() if ("accept" in key) == acceptance}


def expected_file(name, *, acceptance):
    suffix = ".acceptance.json" if acceptance else ".json"
    return STORED / "expected" / (name + suffix)


def _write(name, found, *, acceptance):
    values = part_of(found, acceptance=acceptance)
    for key, value in values.items():
        if isinstance(value, float):
            values[key] = round(value, 6)
    expected_file(name, acceptance=acceptance).write_text(json.dumps(values, indent=0) + "\n")


def main():
    parser = argparse.ArgumentParser(description="Rewrite the stored runs' expected outputs.")
    parser.add_argument("files", choices=["acceptance", "all"])
    files = parser.parse_args().files
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CZSL_CACHE"] = str(Path(folder) / "cache")
            found = outputs(case, Path(folder))
        _write(name, found, acceptance=True)
        if files == "all":
            _write(name, found, acceptance=False)


if __name__ == "__main__":
    main()
