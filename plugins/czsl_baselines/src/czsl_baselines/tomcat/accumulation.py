"""TOMCAT's accumulation of knowledge at test time."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_baselines.common.options import Weight
from czsl_baselines.papers import TOMCAT
from czsl_core import PAIR_PATHS, Adaptation, Candidates, Context, Embeddings, UserError


class Tomcat(Adaptation):
    """Moves the pairs' embeddings t, and prototypes m of confident photos, after each photo.

    For the unit embedding v, t′ = unit(t + σ(−θ v·t) Δ), and m′ likewise. The logits are
    v·t′ / τ + α exp(−β (1 − v·m′)). One AdamW step follows, on their entropy plus a two-way InfoNCE
    between m′ and t′.

    v joins the pair paths by their score weights. The change in the logits is added to the model's
    own scores, scaled by the ratio of their deviations over the candidates.
    """

    paper = TOMCAT

    class Options(Adaptation.Options):
        learning_rate: float = Field(5e-6, gt=0, description="AdamW's rate, for each photo.")
        queue: int = Field(3, ge=1, le=1024, description="Photos that each pair's prototype keeps.")
        prototype_weight: Weight = Field(
            0.0, description="α, the prototypes' weight in the logits."
        )
        sharpness: Weight = Field(7.5, description="β, the sharpness of that term.")
        gate: Weight = Field(1.0, description="θ. With more, a near pair moves less.")
        alignment: Weight = Field(3.5, description="The weight of InfoNCE.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.paths = {path: context.paths[path] for path in PAIR_PATHS if context.paths[path].score}
        if not self.paths:
            raise UserError(
                "The adaptation 'tomcat' moves the pairs' embeddings, and this run scores no pair "
                "path. Choose a recipe that does, such as compcos."
            )

    def start(self, candidates: Candidates) -> "_Stream":
        return _Stream(self, F.normalize(candidates.labels["direct"]))


class _Stream:
    def __init__(self, part: Tomcat, labels: Tensor) -> None:
        self.options, self.paths, self.labels = part.options, part.paths, labels
        self.temperature = next(iter(part.paths.values())).temperature
        self.residuals = [torch.zeros_like(labels, requires_grad=True) for _ in range(2)]
        self.optimizer = torch.optim.AdamW(
            self.residuals, part.options.learning_rate, eps=1e-3, weight_decay=1e-3, foreach=False
        )
        self.queues: dict[int, list[tuple[float, Tensor]]] = {}
        self.prototypes = torch.zeros_like(labels)

    def __call__(self, images: Embeddings, scores: Tensor) -> Tensor:
        joined = [weights.score * F.normalize(images[path]) for path, weights in self.paths.items()]
        photos = F.normalize(torch.stack(joined).sum(0))
        before = photos @ self.labels.T / self.temperature
        after = torch.stack([self._step(photo) for photo in photos])
        scale = scores.std(1, keepdim=True) / before.std(1, keepdim=True).clamp_min(1e-12)
        return scores + scale * (after - before)

    @torch.enable_grad()
    def _step(self, photo: Tensor) -> Tensor:
        """Return one photo's logits [C], and then learn from it."""
        options, labels = self.options, self._moved(self.labels, self.residuals[0], photo)
        logits = labels @ photo / self.temperature
        self._remember(photo, logits.detach())
        rows = torch.tensor(sorted(self.queues), device=photo.device)
        prototypes = self._moved(self.prototypes[rows], self.residuals[1][rows], photo)
        nearness = (options.sharpness * (prototypes @ photo - 1)).exp()
        logits = logits.index_add(0, rows, options.prototype_weight * nearness)
        agreement = prototypes @ labels[rows].T / self.temperature
        both_ways = agreement.log_softmax(0) + agreement.log_softmax(1)
        self.optimizer.zero_grad()
        (_entropy(logits) - options.alignment * both_ways.diagonal().mean() / 2).backward()
        self.optimizer.step()
        return logits.detach()

    def _moved(self, vectors: Tensor, residuals: Tensor, photo: Tensor) -> Tensor:
        gates = (-self.options.gate * vectors @ photo).sigmoid()
        return F.normalize(vectors + gates[:, None] * residuals)

    def _remember(self, photo: Tensor, logits: Tensor) -> None:
        """Keep the photo for its predicted pair, if it is among those of lowest entropy."""
        pair = int(logits.argmax())
        queue = [*self.queues.get(pair, ()), (float(_entropy(logits)), photo.clone())]
        self.queues[pair] = sorted(queue, key=lambda entry: entry[0])[: self.options.queue]
        self.prototypes[pair] = torch.stack([each for _, each in self.queues[pair]]).mean(0)


def _entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(0) * logits.log_softmax(0)).sum()
