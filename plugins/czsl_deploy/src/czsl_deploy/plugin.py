"""The registrations and settings of czsl_deploy."""

from typing import Annotated, Literal

from pydantic import Field

from czsl_core import LocalPath, Registration, Setting, hookimpl

CZSL_SHIPPED = True

_COMMANDS = {
    "predict": "Name the attribute and the object in photos.",
    "search": "Find the photos that best show a pair, or one label.",
    "refit": "Train a run's settings on all its photos, for use.",
    "calibrate": "Fit a run's probabilities and the thresholds of --accept.",
}
_OFFERED = (
    ("callback", "warm-start", "retraining.warm_start:WarmStart", "Starts from an earlier run."),
    ("callback", "refit", "retraining.refit:Refit", "Trains on all of a run's photos."),
    (
        "callback",
        "calibration",
        "calibration.callback:Calibrate",
        "Folds, probabilities, thresholds.",
    ),
    ("callback", "unseen-share", "bias.callback:UnseenShare", "The bias for a user's own photos."),
    ("method", "predict", "prediction.api:predict", "The best pairs for each photo."),
    ("method", "stream", "prediction.api:stream", "The same answers, as they come."),
    ("method", "search", "prediction.search:search", "Rank photos for a pair or a label."),
    ("method", "predict_table", "catalogue.tagging:predict_table", "Add answers to a table."),
    ("method", "predict_into", "output.bulk:predict_into", "Write the answers to a file."),
    (
        "method",
        "calibrate",
        "calibration.recalibration:calibrate",
        "Fit probabilities and thresholds.",
    ),
    (
        "function",
        "refit_settings",
        "retraining.settings:refit_settings",
        "The settings of a refit.",
    ),
)


@hookimpl
def czsl_register() -> list[Registration]:
    commands = [("command", n, f"commands.{n}:command", text) for n, text in _COMMANDS.items()]
    return [
        Registration(kind, name, f"czsl_deploy.{at}", text)
        for kind, name, at, text in (*commands, *_OFFERED)
    ]


@hookimpl
def czsl_settings() -> list[Setting]:
    return [
        Setting(
            "train.folds",
            Annotated[int, Field(ge=2, le=20)] | None,
            None,
            "Choose the epoch, the score's weights and the bias on this many folds. Each holds out "
            "other pairs of the training and validation photos.",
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
            "A run to start from. As a flag it also gives its settings and its photos' splits, "
            "and with `--set` only its weights.",
            flag="--from",
            on_resume="location",
            in_sweeps=False,
        ),
        Setting(
            "train.start_share",
            Annotated[float, Field(ge=0, le=1)],
            0.4,
            "The share of those weights in the start, where the rest is a fresh draw. Training on "
            "from whole ones generalises worse. With 0 epochs it is 1.",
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
