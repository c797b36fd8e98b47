"""Conformance checks: which ones each kind of part gets, and their failure messages."""

import sys
import sysconfig
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from czsl_core.common.errors import UserError, did_you_mean, first_line
from czsl_core.common.options import validated
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.local import entry_of
from czsl_core.plugins.registry import Entry, registry
from czsl_core.runtime.devices import choose_device
from czsl_core.settings.layers import Named
from czsl_core.settings.schema import RuntimeSettings
from czsl_core.testing import (
    backbone_checks,
    contracts,
    evaluator_checks,
    inference_checks,
    model_checks,
    plugin_checks,
    source_checks,
)
from czsl_core.testing.expecting import Failure
from czsl_core.testing.subject import Subject

Checks = dict[str, Callable[[Subject], None]]

_MODEL: Checks = {
    "options": contracts.options,
    "shapes": model_checks.shapes,
    "batch-of-one": model_checks.batch_of_one,
    "gradients": model_checks.gradients,
    "determinism": model_checks.determinism,
    "save-and-load": model_checks.save_and_load,
    "modes": model_checks.modes,
    "bf16": model_checks.bf16,
    "device": model_checks.device,
    "gpu": model_checks.gpu,
}
CHECKS: dict[str, Checks] = {
    "backbone": {
        **_MODEL,
        "shapes": torch.no_grad()(backbone_checks.shapes),
        "contract": torch.no_grad()(backbone_checks.contract),
    },
    **dict.fromkeys(("encoder", "tuner", "augmenter", "debiaser", "score_term"), _MODEL),
    "loss": _MODEL | {"partial-labels": model_checks.partial_labels},
    **dict.fromkeys(("composer", "labels", "scorer"), _MODEL | {"contract": contracts.contract}),
    "evaluator": {
        "options": contracts.options,
        "shapes": evaluator_checks.shapes,
        "batch-of-one": evaluator_checks.batch_of_one,
        "determinism": evaluator_checks.determinism,
        "photo-order": evaluator_checks.photo_order,
        "candidate-order": evaluator_checks.candidate_order,
        "renamed-labels": evaluator_checks.renamed_labels,
        "bounds": evaluator_checks.bounds,
        "device": evaluator_checks.device,
        "gpu": evaluator_checks.gpu,
    },
    "filter": {
        "options": contracts.options,
        "shapes": inference_checks.feasibility,
        "device": inference_checks.feasibility_on_device,
    },
    "adaptation": {
        "options": contracts.options,
        "shapes": inference_checks.adapted_shapes,
        "contract": inference_checks.fresh_streams,
        "device": inference_checks.adapted_on_device,
    },
    "words": {
        "options": contracts.options,
        "shapes": source_checks.word_shapes,
        "contract": source_checks.word_contract,
    },
    "data": {"recognition": source_checks.recognition, "reading": source_checks.reading},
    "recipe": {"settings": source_checks.recipe},
    "sweep": {"settings": plugin_checks.registered_check},
    "section": {"writing": plugin_checks.registered_check},
    "command": {"contract": source_checks.command},
    "splitter": {"contract": source_checks.splitter},
    "callback": {"contract": source_checks.callback},
    "method": {"contract": source_checks.method},
    **{
        kind: {"contract": source_checks.interface}
        for kind in ("tracker", "data-provider", "deployment", "check")
    },
    "engine": {"contract": source_checks.engine},
}
# What to advise when the part itself raises an error, by the name of the check.
_ADVICE = {
    "options": "Give each option a type that TOML can hold: numbers, text, booleans and lists.",
    "shapes": "Call super().__init__(options, context) first, take every size from the context and "
    "the inputs, and detach what is kept from one step to the next.",
    "batch-of-one": "A batch may hold one photo: give squeeze() its dimension, and use LayerNorm "
    "in place of BatchNorm.",
    "gradients": "Detach what is kept from one step to the next.",
    "save-and-load": "Give each buffer its final shape in the constructor, and keep nothing else "
    "from on_train_start: a resumed run does not call it.",
    "bf16": "Under autocast, layers give bfloat16: call .float() before NumPy, or before writing "
    "into a float32 tensor.",
    "device": "Make tensors with device=INPUT.device, and keep constants, such as those from the "
    "context, in self.register_buffer(...).",
    "bounds": "A model may get every photo right, or none: handle groups with no photos.",
    "writing": "`write` is called on every run's report: add nothing where it does not apply.",
    "recognition": "`recognises` is shown every path: return False for what it cannot read.",
}
_ADVICE["gpu"] = _ADVICE["device"]
_PREREQUISITES = ("options", "shapes", "recognition")
"""The checks whose failure skips a part's other checks, which would only repeat it."""


@dataclass(frozen=True)
class Check:
    """One check of one part. Calling it raises AssertionError on failure, with what to change."""

    name: str
    """The name by which `czsl check` lists and skips it, such as "batch-of-one"."""
    _subject: Subject = field(repr=False)

    @property
    def part(self) -> str:
        """The part's kind and name, as in "composer czsl_core/sum"."""
        entry = self._subject.entry
        return f"{entry.kind} {entry.package}/{entry.name}"

    def __str__(self) -> str:
        return f"{self.part}: {self.name}"

    def __call__(self) -> None:
        """Run the check, and raise AssertionError if the part fails it."""
        __tracebackhide__ = True
        try:
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                CHECKS[self._subject.kind][self.name](self._subject)
        except Exception as error:
            raise Failure(self._explain(error)) from error

    def refuse_settings(self) -> None:
        """Raise UserError if the overrides or the backbone are at fault, rather than the part."""
        subject = self._subject
        if subject.kind in PART_KINDS and (subject.overrides or subject.backbone):
            subject.choice(next(iter(subject.setups.values())))

    def _explain(self, error: Exception) -> str:
        setup = "".join(f"({note}) " for note in getattr(error, "__notes__", ()) if note)
        if isinstance(error, Failure | UserError):
            return f"{setup}{error}"
        problem = f"{type(error).__name__}: {first_line(error).rstrip('.')}."
        advice = _ADVICE.get(self.name, "Fix that line.")
        return "\n".join([f"{setup}{problem}", *_failing_line(error), advice])


def list_checks(
    part: Named,
    *,
    overrides: Mapping[str, Any] | None = None,
    backbone: Named | None = None,
    data: str | Path | None = None,
    device: str | None = None,
    skip: Collection[str] = (),
) -> list[Check]:
    """Return the checks that `check_part` would run, without running them.

    Args:
        part: A class, a registered name, or a package's name for all that it registers.
        overrides: Settings, by the keys that `--set` takes.
        backbone: A backbone to use in place of the small test ones.
        data: A sample for a data format to read.
        device: A GPU, whose values are compared with the CPU's.
        skip: The names of checks to omit.
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    known = {name for checks in CHECKS.values() for name in checks}
    unknown = sorted(skipped - known)
    if unknown:
        raise UserError(f"There is no check '{unknown[0]}'. {did_you_mean(unknown[0], known)}")
    gpu = choose_device(validated(RuntimeSettings, {"device": device or "cpu"}, "runtime."))
    sample = None if data is None else Path(data).expanduser().absolute()
    if sample is not None and not sample.exists():
        raise UserError(f"Cannot find the data {sample}.")
    if gpu.type == "cpu":
        skipped.add("gpu")
    if sample is None:
        skipped.add("reading")
    entries = _entries(part)
    found = []
    for entry in entries:
        others = tuple(f"{each.kind}.{each.name}." for each in entries if each is not entry)
        own = {key: value for key, value in (overrides or {}).items() if not key.startswith(others)}
        subject = Subject(entry, own, backbone, sample, gpu)
        found += [Check(name, subject) for name in CHECKS[entry.kind] if name not in skipped]
    if not found:
        raise UserError("Every check is skipped, so there is nothing to run.")
    return found


def check_part(
    part: Named,
    *,
    overrides: Mapping[str, Any] | None = None,
    backbone: Named | None = None,
    data: str | Path | None = None,
    device: str | None = None,
    skip: Collection[str] = (),
) -> None:
    """Check a part as `czsl check` does. One AssertionError lists every failure, and its remedy.

    Args:
        part: A class, a registered name, or a package's name for all that it registers.
        overrides: Settings, by the keys that `--set` takes.
        backbone: A backbone to use in place of the small test ones.
        data: A sample for a data format to read.
        device: A GPU, whose values are compared with the CPU's.
        skip: The names of checks to omit.
    """
    __tracebackhide__ = True
    checks = list_checks(
        part, overrides=overrides, backbone=backbone, data=data, device=device, skip=skip
    )
    failed = [(check, error) for check, error in run_checks(checks) if error]
    if failed:
        message = "\n\n".join(f"{check}\n{error}" for check, error in failed)
        raise Failure(message) from failed[0][1].__cause__


def run_checks(checks: Iterable[Check]) -> Iterator[tuple[Check, AssertionError | None]]:
    """Run the checks, and yield each one that ran with its failure, or None."""
    broken_parts = set()
    for check in checks:
        if check.part in broken_parts:
            continue
        try:
            with redirect_stdout(sys.stderr):  # A part that is being written often prints.
                check()
        except Failure as failure:
            if check.name in _PREREQUISITES:
                broken_parts.add(check.part)
            yield check, failure
        else:
            yield check, None


def _entries(part: Named) -> list[Entry]:
    if isinstance(part, type):
        return [entry_of(part)]
    name, colon, value = part.partition(":")
    package = name.lower().replace("-", "_")
    registered = registry().entries
    found = [] if colon else [entry for entry in registered if entry.package == package]
    found += [
        registry().find(kind, f"{entry.package}/{entry.name}{colon}{value}")
        for kind in CHECKS
        for entry in registry().named(kind, name)
        if colon or entry.package != package
    ]
    if not found:
        known = [text for entry in registered for text in (entry.name, entry.package)]
        failures = "".join(
            f" The plugin {each} failed to load ({why})."
            for each, why in registry().failures.items()
        )
        raise UserError(
            f"No part or package is named '{name}'. {did_you_mean(name, known)}{failures}"
        )
    return found


def _failing_line(error: Exception) -> list[str]:
    """Return the last traceback line outside torch, Python and the core, if there is one."""
    python = sysconfig.get_path("stdlib")
    ignored = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(ignored)
        if "site-packages" in frame.filename or not frame.filename.startswith(python)
    ]
    return [f"{frame.filename}, line {frame.lineno}: {frame.line}" for frame in frames[-1:]]
