"""The registrations of czsl_tools."""

from czsl_core import LocalPath, Registration, Setting, hookimpl

CZSL_SHIPPED = True

_PARTS = (
    ("command", "sweep", "commands.sweep:command", "Train many runs, and rank them."),
    ("command", "compare", "commands.compare:command", "Compare runs or sweeps in tables."),
    ("command", "new-plugin", "commands.new_plugin:command", "Write a package with one part."),
    ("command", "check", "commands.check:command", "Look for mistakes in a part or a package."),
    (
        "command",
        "score",
        "commands.score:command",
        "Compute the metrics of scores from any other code.",
    ),
    (
        "command",
        "share",
        "commands.share:command",
        "Write a copy of a run that is safe to publish.",
    ),
    ("command", "cache", "commands.cache:command", "Show the cached features, or clear them."),
    ("check", "sweep", "sweeps.check:SweepCheck", "Plans a sweep's runs."),
    ("callback", "trackers", "tracking:Track", "Sends metrics to experiment trackers."),
    (
        "callback",
        "evaluation-files",
        "evaluation_files:EvaluationFiles",
        "Writes --scores and --answers.",
    ),
    ("tracker", "tensorboard", "trackers:TensorBoard", "Event files in the run's folder."),
    ("tracker", "wandb", "trackers:Wandb", "Weights & Biases."),
    ("tracker", "mlflow", "trackers:Mlflow", "MLflow."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    return [Registration(kind, name, f"czsl_tools.{at}", text) for kind, name, at, text in _PARTS]


@hookimpl
def czsl_settings() -> list[Setting]:
    text = "Experiment trackers, such as `tensorboard`, `wandb` and `mlflow`."
    files = {
        "scores": "Write the test split's closed-world scores to this .npz, for `czsl score`.",
        "answers": "Write each test photo's truth and predictions to this .csv.",
    }
    return [
        Setting("runtime.trackers", tuple[str, ...], (), text),
        *(
            Setting(
                f"evaluation.{name}",
                LocalPath | None,
                None,
                help_,
                flag=f"--{name}",
                on_resume="location",
                in_sweeps=False,
                in_evaluate=True,
            )
            for name, help_ in files.items()
        ),
    ]
