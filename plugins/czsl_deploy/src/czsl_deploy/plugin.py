"""The registrations and settings of czsl_deploy."""

from typing import Annotated, Literal

from pydantic import Field

from czsl_core import LocalPath, Registration, Setting, hookimpl

CZSL_SHIPPED = True

_COMMANDS = {
    "predict": "Name the attribute and the object in photos.",
    "search": "Find the photos that best show a pair, or one label.",
    "refit": "Train a run's model again, on its held-out photos too.",
    "calibrate": "Fit a run's probabilities and the thresholds of --accept.",
}
_CALLBACKS = (
    ("warm-start", "retraining.warm_start:WarmStart", "Starts from an earlier run."),
    ("refit", "retraining.refit:Refit", "Trains on all of a run's photos."),
    ("calibration", "calibration.callback:Calibrate", "Folds, probabilities and thresholds."),
    ("unseen-share", "bias.callback:UnseenShare", "The bias for a user's own photos."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    deployment = Registration(
        "deployment",
        "calibrated",
        "czsl_deploy.deployment:CalibratedDeployment",
        "Prediction and search, with calibrated probabilities.",
        default_rank=1,
    )
    commands = [
        Registration("command", name, f"czsl_deploy.commands.{name}:command", summary)
        for name, summary in _COMMANDS.items()
    ]
    callbacks = [
        Registration("callback", name, f"czsl_deploy.{target}", summary)
        for name, target, summary in _CALLBACKS
    ]
    return [deployment, *commands, *callbacks]


@hookimpl
def czsl_settings() -> list[Setting]:
    return [
        Setting(
            "train.folds",
            Annotated[int, Field(ge=2, le=20)] | None,
            None,
            "Cross-validate on this many folds, to choose the epoch, the score's weights and the "
            "bias. Each fold holds out other pairs of the training and validation photos.",
            flag="--folds",
        ),
        Setting(
            "train.calibration_folds",
            Annotated[int, Field(ge=0, le=20)],
            0,
            "Without `folds`, train this many more models on other held-out pairs, and choose the "
            "bias and the thresholds of `--accept` on those too. The run's own model and its AUC "
            "stay as they are.",
        ),
        Setting(
            "evaluation.unseen_share",
            Literal["auto"] | Annotated[float, Field(ge=0, le=1)] | None,
            "auto",
            "Choose the bias that gets most photos right, if this share of them is of unseen "
            "pairs. `auto` is the data's own share, on a drawn split and in a refit. With `none`, "
            "on a given split, or where a flag names its rule, `evaluation.bias` chooses.",
        ),
        Setting(
            "train.start_from",
            LocalPath | None,
            None,
            "Continue from an earlier run, as with more photos. The flag takes that run's "
            "settings, weights and split. The setting alone takes only its weights.",
            flag="--from",
            on_resume="location",
            in_sweeps=False,
        ),
        Setting(
            "train.start_share",
            Literal["auto"] | Annotated[float, Field(ge=0, le=1)],
            "auto",
            "The share of the earlier run's weights in the start. The rest is drawn afresh. `auto` "
            "is 0 if this run repeats that one's training, on all its photos and for as many "
            "epochs, and otherwise 0.4. With 0 epochs it is 1. A tuned backbone is taken whole.",
        ),
        Setting(
            "train.refit_of",
            LocalPath | None,
            None,
            "A run whose photos are all trained on, and whose epoch and calibration are "
            "taken. `czsl refit` sets it.",
            on_resume="location",
        ),
    ]
