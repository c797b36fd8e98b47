from pathlib import Path

import numpy as np
import pytest
import torch

from czsl_core.common.errors import UserError
from czsl_core.data.data_format import DataSettings
from czsl_data.formats.field_layout import METADATA, SPLIT_FOLDER
from czsl_data.loading.reading import read_records


@pytest.fixture(params=[True, False], ids=["zip", "before torch 1.6"])
def read(tmp_path, request):
    def lay_out(records, train, val="", test="", **extra):
        (tmp_path / SPLIT_FOLDER).mkdir()
        for split, text in {"train": train, "val": val, "test": test}.items():
            (tmp_path / SPLIT_FOLDER / f"{split}_pairs.txt").write_bytes(text.encode())
        keys = ("image", "attr", "obj", "set")
        entries = [dict(zip(keys, record, strict=True), **extra) for record in records]
        torch.save(entries, tmp_path / METADATA, _use_new_zipfile_serialization=request.param)
        return read_records(DataSettings(path=tmp_path))

    return lay_out


def test_a_photos_split_is_its_set_and_unusable_records_are_counted(read):
    records = read(
        [
            ("1.jpg", "old", "car", "train"),
            ("2.jpg", "old", "car", "test"),
            ("3.jpg", "NA", "car", "train"),
            ("4.jpg", "old", "car", "NA"),
            ("5.jpg", "wet", "car", "val"),
        ],
        train="old car\r\nnew Boots.Mid-Calf",
        test="old car\n",
    )
    assert (records.images, records.splits) == (["images/1.jpg", "images/2.jpg"], ["train", "test"])
    assert records.left_out == {"marked NA": 2, "of a pair that is in no list": 1}
    assert records.listed_pairs["train"] == [("old", "car"), ("new", "Boots.Mid-Calf")]


def test_lists_with_plus_signs_may_have_spaces_in_names(read):
    records = read([("1.jpg", "light blue", "tennis ball", "train")], "light blue+tennis ball\n")
    assert (records.attributes, records.objects) == (["light blue"], ["tennis ball"])


def test_ut_zappos_is_read_as_it_comes_out_of_its_archive(read, tmp_path):
    (tmp_path / "ut-zap50k-images").mkdir()
    records = read([("a_b/1.jpg", "a", "b", "train")], "a b", _image="Boots/Ankle/1.jpg")
    assert records.images == ["ut-zap50k-images/Boots/Ankle/1.jpg"]


@pytest.mark.parametrize(
    ("split", "lines", "message"),
    [("train", "a b\na b c", "line 2: 'a b c'"), ("spare", "a b", "record 1: the set is 'spare'")],
)
def test_a_bad_line_or_record_is_named(read, split, lines, message):
    with pytest.raises(UserError, match=message):
        read([("1.jpg", "a", "b", split)], lines)


def test_metadata_that_would_run_code_is_refused_unrun(read, tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    with pytest.raises(UserError, match="could run code"):
        read([(LeavesAMark(), "a", "b", "train")], "a b")
    assert not (tmp_path / "mark").exists()


def test_lists_without_metadata_say_where_it_comes_from(tmp_path):
    (tmp_path / SPLIT_FOLDER).mkdir()
    with pytest.raises(UserError, match="czsl data prepare"):
        read_records(DataSettings(path=tmp_path))


def test_numpy_strings_and_numbers_are_read(read):
    records = read([np.array(["1.jpg", "old", "car", "train"])], "old car", id=np.int32(3))
    assert (records.images, records.attributes) == (["images/1.jpg"], ["old"])
