"""Word vectors from several sources."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import UserError, WordSource, list_parts, utils


class Joined(WordSource):
    """Gives each name its vectors from several sources, side by side: [N, K₁ + K₂ + ...]."""

    class Options(WordSource.Options):
        sources: tuple[str, ...] = Field(
            ("sentence", "glove"),
            min_length=1,
            description="The sources, each as NAME or NAME:VALUE, with their default options.",
        )

    def vectors(self, names: Sequence[str]) -> Tensor:
        sources = [self._source(spec) for spec in self.options.sources]
        return torch.cat([source.vectors(names).float().cpu() for source in sources], 1)

    def _source(self, spec: str) -> WordSource:
        name, _, value = spec.partition(":")
        entries = list_parts("words", name)
        if len(entries) != 1 or (value and not entries[0].registration.argument):
            known = [entry.usage for entry in list_parts("words")]
            raise UserError(f"'{spec}' is no source of words. {utils.did_you_mean(spec, known)}")
        cls, registration = entries[0].load(), entries[0].registration
        given = {registration.argument or "": value} if value else {}
        return cls(cls.Options(**{**registration.defaults, **given}), self.context)
