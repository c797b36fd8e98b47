"""The folders in which Hugging Face saves a dataset."""

from pathlib import Path

import pytest

from czsl_core import DataSettings, UserError
from czsl_data.loading.reading import read_records

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize(
    "layout", ["colours/{}-00000-of-00001.parquet", "default/{}/0000.parquet", None]
)
def test_a_hubs_folder_is_read_with_its_splits(layout, photo):
    datasets = pytest.importorskip("datasets")

    def part(name):
        cells = {"image": [{"bytes": photo(Path(f"{name}.png")).read_bytes(), "path": None}]}
        return datasets.Dataset.from_dict(
            cells | {"color": ["red"], "type": [name]}
        ).class_encode_column("color")

    parts = datasets.DatasetDict({name: part(name) for name in ("train", "validation", "test")})
    for name, each in parts.items() if layout else ():
        each.to_parquet(Path("hub", layout.format(name)))
    if not layout:
        parts.save_to_disk("hub")
    found = read_records(DataSettings(path="hub"))
    assert dict(zip(found.objects, found.splits, strict=True)) == {
        "train": "train",
        "validation": "val",
        "test": "test",
    }
    assert set(found.attributes) == {"red"}
    if layout:
        parts["train"].to_parquet("hub/other/train-00000-of-00001.parquet")
        with pytest.raises(UserError, match="several datasets"):
            read_records(DataSettings(path="hub"))
