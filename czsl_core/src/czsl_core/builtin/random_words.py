"""Word vectors that carry no meaning."""

import zlib
from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from czsl_core.parts.words import WordSource


class RandomWords(WordSource):
    """Random unit vectors [N, width], each seeded by its name. For code labels and ablations."""

    class Options(WordSource.Options):
        width: int = Field(300, ge=1, le=16384, description="The dimension of each word vector.")

    def vectors(self, names: Sequence[str]) -> Tensor:
        vectors = []
        for name in names:
            generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
            vectors.append(torch.randn(self.options.width, generator=generator))
        return torch.nn.functional.normalize(torch.stack(vectors))
