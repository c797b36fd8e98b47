"""The registrations of czsl_data."""

from typing import Annotated

from pydantic import Field

from czsl_core import Registration, Setting, hookimpl

CZSL_SHIPPED = True

_WRONG = "List the photos whose labels are most likely wrong."
_OFFERED = (
    (
        "data",
        "table",
        "tables.table:LabelTable",
        "CSV, TSV, XLSX, JSON or Parquet, with a row per photo.",
    ),
    (
        "data",
        "field",
        "formats.field_layout:FieldLayout",
        "The benchmarks' images/, pair lists and .t7 file.",
    ),
    (
        "data",
        "folders",
        "formats.folders:PairFolders",
        "A folder per pair, perhaps below split folders.",
    ),
    ("command", "data", "command:command", "Inspect, split and prepare labelled photos."),
    ("command", "audit", "audit.command:command", _WRONG),
    ("section", "wrong-labels", "audit.section:WrongLabels", _WRONG),
    (
        "callback",
        "photo-identity",
        "runs.callback:PhotoIdentity",
        "Stores the thumbnails by which near copies are recognised.",
    ),
    (
        "callback",
        "repeated-split",
        "runs.repeating:RepeatedSplit",
        "Keeps the split of an earlier release's run that is given as the recipe.",
    ),
)


@hookimpl
def czsl_register() -> list[Registration]:
    provider = Registration(
        "data-provider",
        "labelled-photos",
        "czsl_data.provider:LabelledPhotos",
        "Reads, checks and splits data in any registered format.",
        default_rank=2,
    )
    others = [
        Registration(kind, name, f"czsl_data.{target}", summary)
        for kind, name, target, summary in _OFFERED
    ]
    return [provider, *others]


@hookimpl
def czsl_settings() -> list[Setting]:
    return [
        Setting(
            "tuning.random_crop",
            bool,
            False,
            "Crop each training photo at random, before it is resized.",
        ),
        Setting(
            "tuning.crop_area",
            Annotated[float, Field(gt=0, le=1)] | None,
            None,
            "The least share of a photo's area that `random_crop` keeps, at an aspect of 3:4 to "
            "4:3. By default, it keeps 70 to 100% of each side.",
        ),
        Setting("tuning.random_flip", bool, False, "Mirror a random half of the training photos."),
        Setting(
            "tuning.random_perspective",
            Annotated[float, Field(ge=0, le=1)],
            0.0,
            "In half of the training photos, each corner moves inwards by up to this share of the "
            "way to the middle.",
        ),
        Setting(
            "tuning.random_rotation",
            Annotated[float, Field(ge=0, le=180)],
            0.0,
            "Rotate each training photo at random, by up to this many degrees either way.",
        ),
    ]
