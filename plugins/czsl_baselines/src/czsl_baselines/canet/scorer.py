"""CANet's conditional attributes."""

from functools import partial
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.canet.initialisation import InitStd, initialise
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.scoring import cosines, in_chunks, product_score
from czsl_baselines.papers import CANET
from czsl_core import Candidates, Context, Embeddings, Needs, Scorer, mlp


class ConditionalAttributes(Scorer):
    """Compares by cosine, with attribute embeddings that are made anew for each photo.

    β = ReLU(MLP([w_o*; x])), where o* is the photo's predicted object and x its global feature.
    e_a = MLP(w_a), with each Linear's output multiplied by its own Linear(β). A virtual sample that
    comes from no single photo gets factors of 1. With `init_std`, the Linears on β start as
    Kaiming's.

    With P = (cos + 1) / 2, the score is Σ over pair paths of w·P(a, o), plus w_a·P(a) · w_o·P(o).
    """

    paper = CANET
    reads = ("attribute", "object")

    class Options(Scorer.Options):
        hidden: Width = Field(600, description="The hidden width of the attributes' MLP.")
        condition_hidden: Width = Field(300, description="The hidden width of β's MLP.")
        dropout: Dropout = Field(0.5, description="The dropout rate after each hidden layer.")
        init_std: InitStd = None

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        width, inputs = context.width, context.width + context.backbone.width
        self.condition = mlp(inputs, options.condition_hidden, width, 2, options.dropout, norm=True)
        self.factors = nn.ModuleList(nn.Linear(width, each) for each in (options.hidden, width))
        self.network = mlp(width, options.hidden, width, 2, options.dropout, norm=True)
        if options.init_std is not None:
            initialise(self.condition, options.init_std)
            initialise(self.network, options.init_std)
            initialise(self.factors, (2 / width) ** 0.5)

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return cls.reads

    def needs(self) -> Needs:
        return Needs(pooled=True)

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        if path != "attribute":
            return cosines(images[path], labels)
        if images.object is None or "pooled" not in images.extras:
            return cosines(images[path], self.network(labels))
        objects = self.context.parts["labels"].primitives()[1].float()
        predicted = objects.index_select(0, cosines(images.object, objects).argmax(1))
        beta = self.condition(torch.cat([predicted, images.extras["pooled"]], 1)).relu()[:, None]
        conditional = partial(self._conditional, images[path], [f(beta) for f in self.factors])
        return in_chunks(conditional, labels, len(beta))

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        return product_score(self, images, candidates, lambda path, cosine: (cosine + 1) / 2)

    def _conditional(self, images: Tensor, factors: list[Tensor], attributes: Tensor) -> Tensor:
        hidden = self.network[0](attributes) * factors[0]
        return cosines(images, self.network[1:](hidden) * factors[1])
