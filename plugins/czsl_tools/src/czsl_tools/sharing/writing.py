"""Writing a shared run, and checking that it predicts as the run does."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from czsl_core import Answer, Run, RunFolder, UserError, load_run, utils
from czsl_tools.needs import require_deployment
from czsl_tools.sharing.card import model_card
from czsl_tools.sharing.content import CALIBRATION, shared_dataset, shared_files, shared_info
from czsl_tools.sharing.settings import shared_settings, withheld_keys

logger = logging.getLogger(__name__)

_COMPARED_PAIRS = 100


def share(
    run: Run | str | Path,
    out: str | Path,
    *,
    backbone: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path | type] = (),
) -> Path:
    """Write a copy of a finished run that is safe to publish, as `czsl share` does.

    The copy predicts as the run does, and has a model card, README.md. It has no thumbnails, photo
    names or paths. The card lists what it does have.

    Args:
        run: The run, or its folder.
        out: A new folder. If the copy would not predict as the run does, nothing is written.
        backbone: Where the same pretrained weights are now, if they have moved.
        overrides: `backbone.*` settings, by their `--set` keys.
        plugins: Python files or classes that define the run's parts. They are not copied.

    Returns:
        The new folder.
    """
    require_deployment("Sharing a run")
    out = Path(out).expanduser()
    if out.parts[:1] == ("hf:",):
        raise UserError("--out is a local folder. Upload it afterwards: hf upload USER/REPO DIR")
    overrides = dict(overrides or {})
    unused = [key for key in overrides if not key.startswith("backbone.")]
    if unused:
        raise UserError(f"{unused[0]} would have no effect: only backbone.* can be set here.")
    if isinstance(run, Run):
        folder = RunFolder.of_finished_run(run.path)
        if backbone is None:
            backbone, own_options = _backbone_of(run)
            overrides = own_options | overrides
    else:
        folder = RunFolder.of_finished_run(run)

    with utils.new_folder(out) as draft:
        original = _load(folder.path, backbone, overrides, plugins)
        settings = shared_settings(original)
        files = shared_files(folder)
        info = shared_info(folder, settings)
        shared = RunFolder.create(draft, info, shared_dataset(folder.dataset), files)
        utils.write_text(shared.recipe, settings.to_toml())
        utils.write_text(draft / "README.md", model_card(shared))
        _check_predictions(original, shared)
    if CALIBRATION not in files:
        logger.warning(
            "The run has no calibration, so its copy gives no probabilities. To add them, run "
            f"`czsl calibrate {utils.shell_words(folder.path)}` and share it again."
        )
    return out


def _load(
    path: Path,
    backbone: str | None,
    overrides: Mapping[str, Any],
    plugins: Iterable[str | Path | type] = (),
) -> Run:
    return load_run(
        path,
        backbone=backbone,
        device="cpu",
        precision="fp32",
        overrides=overrides,
        plugins=plugins,
    )


def _backbone_of(run: Run) -> tuple[str, dict[str, Any]]:
    """Return the `backbone` and the `overrides` with which `load_run` finds a run's backbone."""
    flat = run.settings.flat()
    options = {key: value for key, value in flat.items() if key.startswith("backbone.")}
    return flat["parts.backbone"], options


def _check_predictions(original: Run, shared: RunFolder) -> None:
    """Raise `UserError` unless the shared run, given only its backbone, answers as the original."""
    expected = _answers(original)
    try:
        if _answers(_load(shared.path, *_backbone_of(original))) == expected:
            return
        problem = "It gives other answers."
    except (UserError, OSError) as error:
        problem = utils.first_line(error)
    withheld = withheld_keys(shared.info["settings"])
    suspects = [key for key in withheld if key not in shared.info["shared"]["local_files"]]
    cause = "A plugin may need a file or a setting of its own, and those are never copied."
    if suspects:
        cause = f"A part may need the local file of {utils.listed(suspects)}, which is not copied."
    raise UserError(
        f"A shared copy would not predict as the run does, so nothing is written. {cause} {problem}"
    )


def _answers(run: Run) -> list[Answer]:
    """Predict for two images of coloured blocks."""
    blocks = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    images = blocks.repeat(8, 1).repeat(8, 2)
    return run.predict(list(images), _COMPARED_PAIRS)
