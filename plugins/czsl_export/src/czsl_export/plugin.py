"""The registrations of czsl_export."""

from czsl_core import Registration, hookimpl

CZSL_SHIPPED = True

_PARTS = (
    ("command", "export", "command:command", "Write a run as an ONNX model, which needs no torch."),
    ("callback", "int8-check", "int8:Int8Check", "Refuses int8 where it changes a run's answers."),
    ("engine", "onnx", "engine:OnnxRuntime", "ONNX Runtime on the CPU, in fp32 or int8."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    return [Registration(kind, name, f"czsl_export.{at}", text) for kind, name, at, text in _PARTS]
