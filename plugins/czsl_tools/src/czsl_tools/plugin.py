"""The registrations of czsl_tools."""

from czsl_core import Registration, hookimpl

_PARTS = (
    ("command", "sweep", "commands.sweep:command", "Make many runs, and rank them on validation."),
    ("command", "compare", "commands.compare:command", "Set runs or sweeps side by side."),
    ("command", "new-plugin", "commands.new_plugin:command", "Write a package with one part."),
    ("command", "check", "commands.check:command", "Look for mistakes in a part or a package."),
    ("tracker", "tensorboard", "trackers:TensorBoard", "Event files in the run's folder."),
    ("tracker", "wandb", "trackers:Wandb", "Weights & Biases."),
    ("tracker", "mlflow", "trackers:Mlflow", "MLflow."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    return [Registration(kind, name, f"czsl_tools.{at}", text) for kind, name, at, text in _PARTS]
