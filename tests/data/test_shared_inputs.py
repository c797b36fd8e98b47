"""The cases in `inputs/` of the test data, each with the result that its README gives."""

import os
import shlex
from pathlib import Path

import pytest

from kit import czsl_json

FOLDER = Path(os.environ.get("CZSL_TEST_DATA", "unset"), "inputs")
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="CZSL_TEST_DATA has no inputs/")

STYLES = "--attribute-column baseColour --object-column articleType"
SHOP = "--image-column 'Variant Image' --attribute-column 'Option1 Value' --object-column Type"
CASES = [
    ("hf-metadata-per-split", "data", (14, 16, 16)),
    ("hf-metadata-above-splits", "data", (14, 16, 16)),
    ("hf-parquet-image-bytes", "data", (14, 16, 16)),
    ("integer-class-ids", "metadata.parquet", 48),
    ("integer-class-ids", "ids.csv", 48),
    ("id-column-no-extension", f"styles.csv --image-column id --image-folder images {STYLES}", 48),
    ("url-in-image-column", "labels.csv --image-folder images", 48),
    ("label-studio-export", "local-files.csv --image-folder photos", 48),
    ("label-studio-export", "uploaded.csv --image-folder photos", 48),
    ("label-studio-export", "json-min.json --image-folder photos", 48),
    ("shopify-variant-rows", f"products.csv {SHOP}", 32),
    ("one-label-column", "labels.csv --label-column label", 48),
    ("object-first-folders", "photos --object-first", 48),
    ("train-and-test-only", "photos", 74),
    ("na-as-missing", f"labels.csv {STYLES}", 48),
    ("unlabelled-folder", "photos", 48),
    ("same-photo-on-several-rows", "labels.csv", 48),
    ("unquoted-comma-last-column", f"styles.csv {STYLES}", 48),
    ("odd-suffixes", "photos", 54),
    ("near-copies-across-splits", "photos", 48),
    ("t7-with-numpy-strings", "data", 46),
]


@pytest.mark.parametrize(("case", "arguments", "photos"), CASES)
def test_a_case_gives_its_photos_and_labels(case, arguments, photos, monkeypatch):
    monkeypatch.chdir(FOLDER / case)
    report = czsl_json("data", "inspect", *shlex.split(arguments))
    counts = tuple(report["images"].values())
    assert photos in (counts, sum(counts))
    assert (report["attributes"], report["objects"]) == (4 - ("object-first" in case), 4)
    assert not any(report[key] for key in ("missing_photos", "unreadable_photos"))
    # These two have so few products or originals that no split keeps each whole.
    assert bool(report["obstacles"]) == case.startswith(("shopify", "near-copies"))
