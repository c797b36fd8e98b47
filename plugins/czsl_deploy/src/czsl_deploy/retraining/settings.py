"""The settings of a run that follows an earlier one: with `--from`, or as its refit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from czsl_core import Request, RunFolder, Settings, stored_settings
from czsl_core.utils import flatten, nest
from czsl_data import overrides_for_data


def following_tables(earlier: Path, request: Request) -> list[Mapping[str, Any]]:
    """Return the tables that go under the flags. A recipe replaces all but the data settings."""
    folder = RunFolder.of_finished_run(earlier)
    folder.require_photos(
        "keep the split of. For its settings alone use --recipe, and for its weights --set "
        "train.start_from=FOLDER"
    )
    stored = stored_settings(folder)
    tables: list[Mapping[str, Any]] = [stored.to_dict()]
    if request.recipe:
        tables = [{"data": stored.to_dict()["data"]}, *request.recipe]
    changes: dict[str, Any] = {}
    if "data" in request.flags:
        asked: dict[str, Any] = {}
        for layer in (*request.recipe, request.given):
            asked |= flatten(layer)
        given = {key: value for key, value in asked.items() if key.startswith("data.")}
        changes |= overrides_for_data(stored.config.data, given["data.path"], given)
    changes |= {"data.split_of": earlier, "train.refit_of": None}
    if not request.recipe:  # The machine may be another.
        changes |= {"runtime.device": "auto", "data.earlier_photos": "auto"}
        if folder.info["device"].startswith("cuda"):
            changes["runtime.precision"] = "auto"
    return [*tables, nest(changes)]


def refit_settings(
    source: RunFolder, settings: Settings, data: Path | str | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return, by `--set` key, what turns a run's settings into those of its refit.

    Args:
        source: The finished run.
        settings: Its settings.
        data: The photos and labels to train on, in place of the run's.
        overrides: The settings that the user gave.
    """
    source.require_held_out("add")
    changes: dict[str, Any] = {"train.refit_of": source.path}
    start = settings["train.start_from"]
    if start and not RunFolder(start).finished:
        changes["train.start_from"] = source.path  # It has all that the lost run gave it.
    if data is not None:
        stored = settings.config.data
        reading = {key: each for key, each in overrides.items() if key.startswith("data.")}
        changes["data.earlier_photos"] = "auto"
        changes |= overrides_for_data(stored, data, reading)
        changes["data.split_of"] = source.path
    return changes
