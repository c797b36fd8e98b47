"""The settings of a shared run, which name no file, folder or tracker of the run's machine."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl_core import PATHS, Choice, Run, Settings, utils

PLACEHOLDER = "/local-file-not-shared"
"""What stands for the path of a part's local file."""

_TEXT_SETTINGS = (
    "data.image_column",
    "data.attribute_column",
    "data.attribute_columns",
    "data.object_column",
    "data.label_column",
    "data.split_column",
    "data.group_column",
    "data.box_column",
    "data.missing",
    "tuning.mode",
    "tuning.blocks",
    "tuning.lora_targets",
    "tuning.image_size",
    "tuning.resize",
    "train.optimizer",
    "train.schedule",
    "train.keep",
    "train.metric",
    "train.validation_world",
    "evaluation.bias",
)
"""The settings, other than the parts', that may be text. Any other text gets its default."""
_RUNTIME_SETTINGS = ("runtime.precision", "runtime.engine")
"""The runtime settings that can change a score."""

_PATH_START = re.compile(r"(^|[:,=])(/|~|\.\.?[/\\]|\\\\|[A-Za-z]:[/\\])")
_FILE_END = re.compile(r"\.(txt|vec|zip|gz|json|csv|npy|npz|pt|pth|bin|ckpt|safetensors)$", re.I)


def shared_settings(run: Run) -> Settings:
    """Return a loaded run's settings, without its evaluators and what could name a place."""
    settings = run.settings
    values = utils.flatten(settings.config.model_dump(mode="json"))
    kept = {key: value for key, value in values.items() if _is_shared(key, value)}
    trained = run.job.folder.info["settings"]
    kept |= {key: trained[key] for key in _RUNTIME_SETTINGS if key in trained}

    spare = _spare_evaluators(settings)
    if any(run.job.metric.is_of(choice.name) for choice in spare):
        del kept["train.metric"]
    choices = tuple(_without_paths(choice) for choice in settings.choices if choice not in spare)
    for kind, named in settings.config.parts.model_dump().items():
        specs = [choice.entry.spec for choice in choices if choice.kind == kind]
        if isinstance(named, tuple):
            kept[f"parts.{kind}"] = specs
        else:
            kept[f"parts.{kind}"] = next(iter(specs), None)
    config = utils.validated(type(settings.config), utils.nest(kept))
    return replace(settings, config=config, choices=choices)


def _spare_evaluators(settings: Settings) -> list[Choice]:
    """Return the added evaluators that the model is the same without, so that no one needs them.

    One that alone reads a path is not spare, since the weights of that path were built for it.
    """
    paths = settings.config.paths
    used = {name for name in PATHS if getattr(paths, name).score or getattr(paths, name).loss}
    for choice in settings.choices:
        if choice.active and choice.kind not in ("evaluator", "composer"):
            used.update(choice.cls.reads)
    return [
        choice
        for choice in settings.of_kind("evaluator")
        if choice.entry.package != "czsl_core" and used.issuperset(choice.cls.reads)
    ]


def withheld_keys(flat: Mapping[str, Any]) -> list[str]:
    """Return the keys of the shared settings that had a local path."""
    return [key for key, value in flat.items() if PLACEHOLDER.lstrip("/") in str(value)]


def _is_shared(key: str, value: Any) -> bool:
    if key.startswith(("parts.", "runtime.")):
        return False
    return key in _TEXT_SETTINGS or has_no_text(value)


def has_no_text(value: Any) -> bool:
    """Return whether a JSON value is null, a number, or a list of those."""
    if isinstance(value, list):
        return all(map(has_no_text, value))
    return value is None or isinstance(value, int | float)


def _without_paths(choice: Choice) -> Choice:
    """Return the part with the placeholder for each local path, in NAME:VALUE or in an option."""
    entry = choice.entry
    options = {name: _withheld(value) for name, value in choice.options}
    argument = entry.registration.argument
    if argument:
        value = getattr(choice.options, argument)
        is_found = isinstance(value, str) and bool(value) and entry.path_of(value) is not None
        if is_found:
            options[argument] = PLACEHOLDER
        # The VALUEs of joined word sources may be relative paths. The run has stored their vectors.
        is_joined = choice.kind == "words" and isinstance(value, tuple)
        if is_joined and any(":" in str(source) for source in value):
            options[argument] = (PLACEHOLDER,)
        if entry.value and options[argument] != value:
            entry = replace(entry, value=PLACEHOLDER)
    return replace(choice, entry=entry, options=choice.options.model_copy(update=options))


def _withheld(value: Any) -> Any:
    if isinstance(value, Path):
        return Path(PLACEHOLDER)
    if isinstance(value, str) and _looks_like_a_path(value):
        return PLACEHOLDER
    if type(value) in (tuple, list):
        return type(value)(map(_withheld, value))
    if isinstance(value, dict):
        return {_withheld(key): _withheld(each) for key, each in value.items()}
    if hasattr(value, "model_copy"):  # A nested table of options.
        return value.model_copy(update={name: _withheld(each) for name, each in value})
    return value


def _looks_like_a_path(text: str) -> bool:
    if _PATH_START.search(text) or _FILE_END.search(text):
        return True
    # Unlike Path.exists, this takes any text. A bare word may be a folder's name by chance.
    return "/" in text and os.path.exists(text)  # noqa: PTH110
