"""Writing a run as a model and a program that need no czsl, and checking those."""

import json
import logging
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

import czsl_deploy
from czsl_core import (
    BadPhoto,
    NewWordOptions,
    Run,
    RunFolder,
    UserError,
    Vocabulary,
    load_run,
    utils,
)
from czsl_data import find_photos
from czsl_export.blaming import blame
from czsl_export.graph import other_outputs, write_graph
from czsl_export.tracing import INPUT, session_of

logger = logging.getLogger(__name__)

TOLERANCE = 1e-3
_PHOTOS, _COMPARED_PAIRS = 12, 1000


def export(
    run: str | Path,
    out: str | Path,
    *,
    photos: str | Path | Iterable[str | Path] = (),
    new_attributes: str | Iterable[str] = (),
    new_objects: str | Iterable[str] = (),
    backbone: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path | type] = (),
) -> dict[str, Any]:
    """Write a run as an ONNX model in fp32, as `czsl export` does.

    Args:
        run: The run's folder.
        out: A new folder, for model.onnx and predict.py. If the check fails, nothing is left.
        photos: Files or folders to check the model on. By default, some of the run's own.
        new_attributes, new_objects: Labels to add that have no photo, as in `predict`.
        backbone, overrides, plugins: As in `czsl_core.load_run`.

    Returns:
        What `czsl export --json` prints.
    """
    out, folder = Path(out).expanduser(), RunFolder.of_finished_run(Path(run).expanduser())
    if unused := [key for key in overrides or () if key.startswith("runtime.")]:
        raise UserError(
            f"{unused[0]} would have no effect: a model is exported in fp32, on the CPU."
        )
    images = _sample(folder, [photos] if isinstance(photos, str | Path) else list(photos))
    with utils.new_folder(out) as draft:
        loading = {"backbone": backbone, "overrides": overrides, "plugins": plugins}
        loaded = load_run(folder.path, device="cpu", precision="fp32", **loading)  # type: ignore[arg-type]
        if (precision := folder.info["settings"]["runtime.precision"]) != "fp32":
            logger.warning(f"The run was trained in {precision}, and is exported in fp32.")
        new = NewWordOptions(new_attributes=_names(new_attributes), new_objects=_names(new_objects))
        network = czsl_deploy.network(loaded, True, **new)
        answers = loaded.predict(list(images), _COMPARED_PAIRS, **new)
        pixels = np.array([loaded.preprocess(each) for each in images.values()])
        labels = _labels(loaded, folder, network.vocabulary)
        _merge_lora(network)
        _write_program(loaded, labels, draft)
        try:
            write_graph(network, torch.from_numpy(pixels), draft / "model.onnx")
            session = session_of(str(draft / "model.onnx"))
            together = session.run(None, {INPUT: pixels[[*range(len(pixels)), 0, 0]]})[0]
        except OSError:
            raise
        except Exception as error:  # Exporters raise many kinds.
            raise UserError(blame(loaded, error)) from error
        found = [dict(zip(labels["pairs"], row.tolist(), strict=True)) for row in together]
        alone = _programs_probabilities(draft, list(images))
        difference = max(
            float(np.nan_to_num(abs(row.get((p.attribute, p.object), 0) - p.probability), nan=1))
            for rows in (found, alone)
            for row, answer in zip(rows, answers, strict=False)
            for p in answer.predictions
        )
        if difference > TOLERANCE:
            raise UserError(
                f"The exported model's probabilities differ from predict's by {difference:.2g}, "
                f"and the limit is {TOLERANCE:g}. Nothing is written. A part may behave "
                "differently when it is traced, or depend on its batch."
            )
    size = sum(each.stat().st_size for each in out.iterdir())
    return {"path": str(out), "bytes": size, "photos": len(images), "difference": difference}


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _write_program(run: Run, labels: Mapping[str, Any], folder: Path) -> None:
    program = resources.files("czsl_export").joinpath("program.py").read_text("utf-8")
    usage = '"""python predict.py PHOTO... [--accept 0.9] prints an answer for each photo."""'
    utils.write_text(
        folder / "predict.py",
        "\n\n".join([usage, utils.photo_source(), czsl_deploy.acceptance_source(), program]),
    )
    utils.write_text(folder / "labels.json", json.dumps(labels) + "\n")
    np.savez_compressed(
        folder / "held_out.npz", allow_pickle=False, **czsl_deploy.held_out_answers(run)
    )


def _programs_probabilities(
    folder: Path, photos: Sequence[Path]
) -> list[dict[tuple[str, str], float]]:
    """Run the export's own program on the files, in a process of its own."""
    command = [sys.executable, "-P", folder / "predict.py", "--accept", "0.9"]
    command += ["--top-k", str(_COMPARED_PAIRS), *(each.absolute() for each in photos)]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = (done.stderr or done.stdout).strip().rpartition("\n")[2][:300]
        raise UserError(f"The export's predict.py fails, so nothing is written: {reason}")
    return [
        {(p["attribute"], p["object"]): p["probability"] for p in json.loads(line)["predictions"]}
        for line in done.stdout.splitlines()
    ]


def _sample(folder: RunFolder, given: Sequence[str | Path]) -> dict[Path, Image.Image]:
    """Return a few photos, evenly spaced among those given or else among the run's own."""
    if not given:
        folder.require_photos("check the exported model on. Give a few with --photos")
    dataset, true_colour = folder.dataset, folder.rules.colour_profiles
    paths = find_photos(given) if given else [*map(dataset.path, range(len(dataset.images)))]
    images = {}
    for path in paths[:: len(paths) // _PHOTOS + 1]:
        with suppress(BadPhoto):
            images[path] = utils.open_photo(path, true_colour=true_colour)
    if not images:
        where = utils.listed(map(str, given)) if given else f"{dataset.root}, where the run's were"
        raise UserError(
            f"The model is checked on real photos, and none can be read in {where}. Give a few "
            "with --photos."
        )
    return images


def _merge_lora(network: nn.Module) -> None:
    for module in network.modules():
        if hasattr(module, "lora_A"):
            module.merge()  # type: ignore[operator]


def _labels(run: Run, folder: RunFolder, vocabulary: Vocabulary) -> dict[str, Any]:
    [backbone] = run.parts("backbone").values()
    fit = backbone.preprocessing
    labels = {"width": fit.shape[1], "height": fit.shape[0], "resize": fit.resize}
    labels |= {"crop_fraction": fit.crop_fraction, "interpolation": fit.interpolation}
    by_column = {
        title: vocabulary.attribute_ids(column).tolist()
        for column, title in enumerate(vocabulary.columns)
    }
    if folder.dataset.columns:
        titles = [vocabulary.columns[column] for column in vocabulary.column_of]
        labels["columns"] = dict(zip(vocabulary.attributes, titles, strict=True))
    pairs = [(a, o) for a in vocabulary.attributes for o in vocabulary.objects]
    return labels | {
        "pairs": pairs,
        "true_colour": folder.rules.colour_profiles,
        "attributes": vocabulary.cells,
        "objects": vocabulary.objects,
        "attribute_columns": by_column,
        "trained": folder.dataset.vocabulary.shape,
        "seen": folder.dataset.pairs["train"].tolist(),
        "other_outputs": other_outputs(len(pairs)).hex(),
    }
