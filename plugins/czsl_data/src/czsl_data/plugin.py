"""The registrations of czsl_data."""

from czsl_core import Registration, hookimpl


@hookimpl
def czsl_register() -> list[Registration]:
    table = "CSV, TSV, XLSX, JSON or Parquet, with a row per photo."
    command = "Inspect, split and prepare labelled photos."
    return [
        Registration("data", "table", "czsl_data.table:LabelTable", table),
        Registration("command", "data", "czsl_data.command:command", command),
    ]
