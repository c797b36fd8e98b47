"""The data settings that tagging a table takes. The others are about splits."""

LABEL_FLAGS = frozenset(
    {"attribute_column", "attribute_columns", "object_column", "label_column", "object_first"}
)
TABLE_FLAGS = LABEL_FLAGS | {
    *("format", "image_column", "group_column", "box_column"),
    *("image_folder", "missing", "sheet", "encoding"),
}
