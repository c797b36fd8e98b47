"""The registrations of czsl_data."""

from czsl_core import Registration, hookimpl


@hookimpl
def czsl_register() -> list[Registration]:
    table = "CSV, TSV, XLSX, JSON or Parquet, with a row per photo."
    command = "Inspect, split and prepare labelled photos."
    wrong = "List the photos whose labels are most likely wrong."
    return [
        Registration("data", "table", "czsl_data.table:LabelTable", table),
        Registration("command", "data", "czsl_data.command:command", command),
        Registration("command", "audit", "czsl_data.audit.command:command", wrong),
        Registration("section", "wrong-labels", "czsl_data.audit.section:WrongLabels", wrong),
    ]
