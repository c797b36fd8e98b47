"""Word vectors from a text tower."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_clip import wording
from czsl_clip.backbone import ViTB32
from czsl_clip.encoding import CHUNK_TOKENS, encode
from czsl_clip.loading import load
from czsl_clip.text_tower import ClipText
from czsl_core import LocalPath, TextTower, WordSource


class ClipWords(WordSource):
    """Embeds names as the unit-length text embeddings [N, width] of "TEMPLATE name"."""

    class Options(WordSource.Options):
        model: str | None = Field(
            None,
            description="The model, named as in open-clip:NAME. If unset, the backbone's own text "
            f"tower or, where it has none, {ViTB32.model_name}.",
        )
        weights: LocalPath | None = Field(
            None, description="A local folder or weights file, in place of the download."
        )
        template: wording.Template = Field(wording.TEMPLATE, description="The words before a name.")

    @torch.no_grad()
    def vectors(self, names: Sequence[str]) -> Tensor:
        tower, template = self._tower(), self.options.template
        tokens = wording.tokenize(tower, names)
        wording.check_prompt(tower, template, names)
        vectors, ((prefix,), rows) = wording.as_table(tower, [tower.tokenize(template)], tokens)
        encoded = encode(tower, vectors, wording.after(prefix, rows), CHUNK_TOKENS)
        return F.normalize(encoded, dim=1).cpu()

    def _tower(self) -> TextTower:
        name = self.options.model
        weights = self.options.weights
        own = self.context.backbone.text
        if own is not None and not (name or weights):
            return own
        model, _ = load(
            name or ViTB32.model_name, weights, family="--words clip", option="words.clip.weights"
        )
        return ClipText(model)
