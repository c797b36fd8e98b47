from .audit.auditing import audit_labels as audit_labels
from .exporting import split_data as split_data
from .inspection import inspect_data as inspect_data
from .preparing import prepare_benchmark as prepare_benchmark
