"""Writing a run as model.onnx and labels.json, and checking those against `predict`."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from czsl_core import BadPhoto, Run, RunFolder, UserError, load_run, utils
from czsl_export.blaming import blame
from czsl_export.graph import write_graph
from czsl_export.tracing import INPUT, session_of

logger = logging.getLogger(__name__)

TOLERANCE = 1e-3
_PHOTOS, _COMPARED_PAIRS = 12, 1000


def export(
    run: str | Path,
    out: str | Path,
    *,
    photos: str | Path | Iterable[str | Path] = (),
    backbone: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path | type] = (),
) -> dict[str, Any]:
    """Write a run as an ONNX model in fp32, as `czsl export` does.

    Args:
        run: The run's folder.
        out: A new folder, for model.onnx and labels.json. If the check fails, nothing is left.
        photos: Files or folders to check the model on. By default, some of the run's own.
        backbone, overrides, plugins: As in `czsl_core.load_run`.

    Returns:
        What `czsl export --json` prints.
    """
    out, folder = Path(out).expanduser(), RunFolder.of_finished_run(Path(run).expanduser())
    images = _sample(folder, [photos] if isinstance(photos, str | Path) else list(photos))
    with utils.new_folder(out) as draft:
        loading = {"backbone": backbone, "overrides": overrides, "plugins": plugins}
        loaded = load_run(folder.path, device="cpu", precision="fp32", **loading)  # type: ignore[arg-type]
        if (precision := folder.info["settings"]["runtime.precision"]) != "fp32":
            logger.warning(f"The run was trained in {precision}, and is exported in fp32.")
        network, answers = loaded.network(), loaded.predict(images, _COMPARED_PAIRS)
        pixels = np.array([loaded.preprocess(each) for each in images])
        pairs = [(a, o) for a in loaded.attributes for o in loaded.objects]
        _merge_lora(network)
        try:
            write_graph(network, torch.from_numpy(pixels), draft / "model.onnx")
            session = session_of(str(draft / "model.onnx"))
            together = session.run(None, {INPUT: pixels[[*range(len(pixels)), 0, 0]]})[0]
            alone = session.run(None, {INPUT: pixels[:1]})[0]
        except OSError:
            raise
        except Exception as error:  # Exporters raise many kinds.
            raise UserError(blame(loaded, error)) from error
        places = {pair: place for place, pair in enumerate(pairs)}
        difference = max(
            float(np.nan_to_num(abs(row[places[p.attribute, p.object]] - p.probability), nan=1))
            for row, answer in zip([alone[0], *together], [answers[0], *answers], strict=False)
            for p in answer.predictions
        )
        if difference > TOLERANCE:
            raise UserError(
                f"The exported model's probabilities differ from predict's by {difference:.2g}, "
                f"and the limit is {TOLERANCE:g}. Nothing is written. A part may behave "
                "differently when it is traced, or depend on its batch."
            )
        labels = _labels(loaded, folder) | {"pairs": pairs}
        utils.write_text(draft / "labels.json", json.dumps(labels) + "\n")
    size = sum(each.stat().st_size for each in out.iterdir())
    return {"path": str(out), "bytes": size, "photos": len(images), "difference": difference}


def _sample(folder: RunFolder, given: Sequence[str | Path]) -> list[Image.Image]:
    """Return a few photos, evenly spaced among those given or else among the run's own."""
    dataset, true_colour = folder.dataset, folder.info["settings"].get("data.version", 1) > 1
    paths = utils.find_photos(given) if given else [*map(dataset.path, range(len(dataset.images)))]
    images = []
    for path in paths[:: len(paths) // _PHOTOS + 1]:
        with suppress(BadPhoto):
            images.append(utils.open_photo(path, true_colour=true_colour))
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


def _labels(run: Run, folder: RunFolder) -> dict[str, Any]:
    [backbone] = run.parts("backbone").values()
    fit, dataset = backbone.preprocessing, folder.dataset
    labels = {"width": fit.shape[1], "height": fit.shape[0], "resize": fit.resize}
    labels |= {"crop_fraction": fit.crop_fraction, "interpolation": fit.interpolation}
    columns = zip(dataset.attributes, dataset.attribute_columns, strict=False)
    return labels | (
        {"columns": {a: dataset.columns[c] for a, c in columns}} if dataset.columns else {}
    )
