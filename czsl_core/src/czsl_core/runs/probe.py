"""What a model computes for one drawn image. A run stores it, and so notices changed code."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core.common.errors import UserError, listed
from czsl_core.common.process_state import matmul_precision, restored_generators
from czsl_core.common.shell import shell_words
from czsl_core.features.pixels import drawn_pixels
from czsl_core.parts.records import Activations
from czsl_core.runs.job import Job
from czsl_core.runs.provenance import changed_parts

PROBE_FILE = "probe.safetensors"

_PAIRS = 64
_TOLERANCE = 0.01
"""The relative change that is put down to another device's float32."""
_TOLERANCE_IN_16_BITS = 0.15
"""The same for scores whose labels were encoded in 16 bits."""


class Probe:
    """Takes a drawn image through a job's model. Only the labels are in the run's precision."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._frozen: Activations | None = None

    @torch.no_grad()
    def measure(self) -> dict[str, Tensor]:
        """Return the direction of each path's embedding, and the centred scores of seen pairs."""
        model = self.job.model.eval()
        runtime = self.job.runtime
        seen = model.context.seen_pairs
        with restored_generators(runtime.device):
            with runtime.autocast():
                candidates = model.candidates(seen[:: len(seen) // _PAIRS + 1].contiguous())
            with matmul_precision("highest"):
                embeddings = model.embed(self._activations())
                scores = model.score(embeddings, candidates)
        values = {path: F.normalize(each, dim=-1) for path, each in embeddings.present().items()}
        scores = scores.nan_to_num(posinf=0, neginf=0)
        values["scores"] = scores - scores.mean()
        values["in_16_bits"] = torch.tensor(runtime.settings.precision in ("bf16", "fp16"))
        return {name: each.cpu().contiguous() for name, each in values.items()}

    def check(self, stored: Mapping[str, Tensor]) -> None:
        """Raise `UserError` if the model no longer computes what `measure` gave in its run."""
        found = self.measure()
        is_rough = bool(stored["in_16_bits"] or found["in_16_bits"])
        tolerances = dict.fromkeys(stored.keys() & found.keys() - {"in_16_bits"}, _TOLERANCE)
        tolerances["scores"] = _TOLERANCE_IN_16_BITS if is_rough else _TOLERANCE
        if all(_is_near(found[name], stored[name], each) for name, each in tolerances.items()):
            return
        folder = self.job.folder
        suspects = changed_parts(folder, self.job.settings)
        cause = "The code of a part, or of a library under it, has changed"
        if suspects:
            cause = f"The code of {listed(suspects)} has changed"
        raise UserError(
            f"{cause} since {folder.path} was trained, and its weights now give other scores. "
            f"Restore that code (run.json lists the versions), or train again with this one: "
            f"czsl run --recipe {shell_words(folder.recipe)}"
        )

    def _activations(self) -> Activations:
        if self._frozen is None:
            extractor = self.job.model.extractor
            pixels = self.job.runtime.move(drawn_pixels(extractor.backbone.preprocessing))
            self._frozen = extractor.advance(extractor.normalised(pixels), extractor.frozen_depth)
        return self._frozen


def _is_near(found: Tensor, stored: Tensor, tolerance: float) -> bool:
    if found.shape != stored.shape:
        return False
    return bool((found - stored).norm() <= tolerance * stored.norm() + 1e-5)
