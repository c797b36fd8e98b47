"""The data formats that the core registers."""

from czsl_core.hooks import Registration

FORMATS: list[Registration] = [
    Registration(
        "data",
        "field",
        "czsl_core.data.field_layout:FieldLayout",
        "The benchmarks' layout: images/, lists of pairs and a .t7 file",
    ),
    Registration(
        "data",
        "table",
        "czsl_core.data.table:LabelTable",
        "CSV, TSV, XLSX, JSON lines or Parquet, with a row per photo",
    ),
    Registration(
        "data",
        "folders",
        "czsl_core.data.folders:PairFolders",
        "A folder per pair, or attribute/object/, with or without split folders above",
    ),
]
