"""A lift for a new label that has a handful of photos, where most labels have many."""

from collections.abc import Callable
from typing import Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_best.discriminants import ABSENT, fit_discriminants
from czsl_best.statistics import depths_of
from czsl_core import (
    AdditiveScores,
    AdditiveScoreTerm,
    Candidates,
    Context,
    Embeddings,
    Features,
    Needs,
    TrainingPhotos,
    get_part,
    list_parts,
)

_FEW, _ENOUGH = 10, 40
"""The lift is whole up to the first count of photos, and gone at the second."""
_MOST_PHOTOS = 3000
_TWO_DEVIATIONS = 0.977
"""The quantile that lies two deviations above a normal distribution's median."""
_OBJECTS = -1
_WORDS = "czsl_clip/text-prompt"
_UNMET, _ORIGINAL, _ADDED = range(3)


def lifts(counts: Tensor, is_added: Tensor) -> Tensor:
    """Return about log(median / n) for the scarce ones of labels with `counts` n, and else 0.

    A scarce label `is_added` or stands apart, and has under a third of the median of the others.
    Lifting an ordinary long tail costs AUC. Several labels share the lift, since each takes right
    answers.
    """
    is_new = (is_added | _stands_apart(counts)) & (counts < _ENOUGH)
    others = counts[~is_new & (counts > 0)]
    if not len(others):
        return torch.zeros_like(counts)
    scarcity = _scarcity(counts, others.median()) * is_new
    whole = (others.median() / counts.clamp_min(_FEW)).log()
    return scarcity * (whole - 0.5 * scarcity.sum().clamp_min(1).log()).clamp_min(0)


def _scarcity(counts: Tensor, usual: Tensor) -> Tensor:
    few = ((_ENOUGH - counts) / (_ENOUGH - _FEW)).clamp(0, 1) * (counts > 0)
    return few * (usual / counts.clamp_min(1) / 3).log2().clamp(0, 1)


def _stands_apart(counts: Tensor) -> Tensor:
    """Mark labels of 5 to 14 photos, if every label with more has three times as many."""
    is_few = counts < 15
    if is_few.all() or 3 * (counts * is_few).max() > counts[~is_few].min():
        return torch.zeros_like(is_few)
    return is_few & (counts >= 5)


def _scale(log_odds: Tensor, is_rival: Tensor, is_own: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rivals' median [S] of the labels' `log_odds` [N, S], and a deviation [S].

    It is measured at the rivals' upper tail, where a lift takes right answers. If three quarters
    of a label's own photos lie beyond three deviations, it needs less lift, and gets a wider one.
    """
    median, tail = log_odds[is_rival].quantile(torch.tensor([0.5, _TWO_DEVIATIONS]), dim=0)
    own = log_odds.where(is_own, torch.nan).nanquantile(0.25, dim=0)
    return median, torch.maximum((tail - median) / 2, (own - median) / 3).clamp_min(1e-6)


class ScarceLabels(AdditiveScoreTerm):
    """Keeps a new label with about ten photos from being buried by the counts of the others.

    Such a label gains a share of log(median count / its count). The share grows with the label's
    log-odds against its rivals, by a linear discriminant on the maps' channel statistics, and with
    a text tower where the photo lies towards its word. Other labels' scores stay as they are.
    """

    state_version = 2

    class Options(AdditiveScoreTerm.Options):
        score: float = Field(0.25, ge=0, description="What one logit is worth in the score.")
        prior: float = Field(-2.7, description="The share of the lift that a median photo gets.")
        photos: float = Field(
            2.0, ge=0, description="The share for each deviation towards the label's photos."
        )
        word: float = Field(0.3, ge=0, description="The share for each deviation towards its word.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        counts, backbone = context.counts.float(), context.backbone
        columns = context.attribute_columns
        columns = torch.zeros(len(counts), dtype=torch.long) if columns is None else columns
        self.groups = torch.cat([columns, torch.full((counts.shape[1],), _OBJECTS)])
        """[A + O] the same number for labels that exclude each other."""
        # A photo has a row in each attribute column, and one object.
        self.counts = torch.cat([counts.sum(1), counts.sum(0) / (columns.max() + 1)])
        self.origins = nn.Buffer(torch.full_like(self.groups, _UNMET))
        """[A + O] `--from` carries these over by name, so it leaves the added labels unmet."""
        self.scarce = self._labels_scarce_beside(torch.max)
        """[S] the labels that may get a lift."""
        # Each label's row in `weight`, whose last one stays at zero for those with enough photos.
        rows = torch.full_like(self.groups, len(self.scarce))
        rows[self.scarce] = torch.arange(len(self.scarce))
        self.rows = nn.Buffer(rows, persistent=False)
        self.depths = depths_of(backbone, None, (0, 1, 2, 3, 4), "") if len(self.scarce) else []
        width = backbone.projected_width + 2 * sum(backbone.channels[d] for d in self.depths)
        self.weight = nn.Buffer(torch.zeros(len(self.scarce) + 1, width))
        self.bias = nn.Buffer(torch.zeros(len(self.scarce) + 1))

        # A lift loses `rival_shares` times the log-sum-exp of the logits of its group's rivals.
        rivals = len(self.groups) if len(self.scarce) else 1
        members = self.groups.unique()[:, None] == self.groups[:rivals]
        self.rival_masks = nn.Buffer(ABSENT * members.logical_not().float(), persistent=False)
        self.rival_weight = nn.Buffer(torch.zeros(rivals, width))
        self.rival_bias = nn.Buffer(torch.zeros(rivals))
        self.rival_shares = nn.Buffer(torch.zeros(len(self.scarce) + 1, len(members)))

        self.added_score_weight, self._is_fitted = options.score, False
        self._original_lifts: Tensor | None = None

    def needs(self) -> Needs:
        return Needs(moments=tuple(self.depths))

    def on_fork(self, original: Self) -> None:
        """Lift as `original` does. A fold has other counts, and cannot tell an added label."""
        self._original_lifts = original._lifts()

    def on_training_photos(self, photos: TrainingPhotos) -> None:
        backbone = self.context.backbone
        learns = backbone.attached_at is not None or any(
            p.requires_grad for p in backbone.parameters()
        )
        if self._is_fitted and not learns:
            return
        self._is_fitted = True
        self.origins.copy_(self._origins())
        for each in (self.weight, self.bias, self.rival_weight, self.rival_bias, self.rival_shares):
            each.zero_()
        sizes = self._lifts() * torch.isin(torch.arange(len(self.groups)), self.scarce)
        if not sizes.any():
            return
        labels = self.context.train_labels + torch.tensor([0, len(self.context.attributes)])
        is_sampled = torch.arange(len(labels)) % -(-len(labels) // _MOST_PHOTOS) == 0
        ids = (is_sampled | sizes[labels].any(1)).nonzero()[:, 0]
        inputs = photos.collect(lambda features, _: self._inputs(features), ids).cpu()
        words = self._words()
        for group in self.groups[sizes > 0].unique():
            pairs = labels[ids].flip(1) if group == _OBJECTS else labels[ids]
            own = self.groups[pairs[:, 0]] == group
            self._fit_group(inputs[own], pairs[own], sizes * (self.groups == group), words)

    def _fit_group(self, inputs: Tensor, pairs: Tensor, sizes: Tensor, words: Tensor) -> None:
        """Fit the lifts among labels that exclude each other.

        Args:
            inputs: [N, D] of training photos.
            pairs: [N, 2] each photo's label in the group, and its other label.
            sizes: [A + O] the lifts of the group's labels, and 0 for all others.
            words: [S, D] as `_words` gives them.
        """
        options, lifted = self.options, sizes.nonzero()[:, 0]
        rows, group = self.rows.cpu()[lifted], self.groups[lifted[0]]
        weight, bias = fit_discriminants(inputs, pairs[:, 0], pairs[:, 1], len(self.groups))
        rival_bias = bias.index_fill(0, lifted, ABSENT)
        log_odds = F.linear(inputs, weight[lifted], bias[lifted])
        log_odds -= F.linear(inputs, weight, rival_bias).logsumexp(1, keepdim=True)
        is_rival = sizes[pairs[:, 0]] == 0
        median, deviation = _scale(log_odds, is_rival, pairs[:, :1] == lifted)
        odds_share = sizes[lifted] * options.photos / deviation
        word_scores = inputs[is_rival] @ words[rows].T
        word_share = sizes[lifted] * options.word / word_scores.std(0, correction=0).clamp_min(1e-6)

        own_weight = odds_share[:, None] * weight[lifted] + word_share[:, None] * words[rows]
        own_bias = odds_share * (bias[lifted] - median) - word_share * word_scores.mean(0)
        members, device = self.groups == group, self.weight.device
        self.weight[rows] = own_weight.to(device)
        self.bias[rows] = (own_bias + options.prior * sizes[lifted]).to(device)
        self.rival_weight[members] = weight[members].to(device)
        self.rival_bias[members] = rival_bias[members].to(device)
        self.rival_shares[rows, self.groups.unique().tolist().index(group)] = odds_share.to(device)

    def embed_extras(self, features: Features) -> dict[str, Tensor]:
        with torch.autocast(features.pooled.device.type, enabled=False):
            inputs = self._inputs(features)
            logits = F.linear(inputs, self.rival_weight, self.rival_bias)
            rivals = (logits[:, None] + self.rival_masks).logsumexp(2)
            return {
                "lifts": F.linear(inputs, self.weight, self.bias) - rivals @ self.rival_shares.T
            }

    def additive_scores(self, images: Embeddings, candidates: Candidates) -> AdditiveScores:
        return AdditiveScores(primitives=images.extras["lifts"].index_select(1, self.rows))

    @classmethod
    def migrate_options(cls, options: dict[str, Any], version: int) -> dict[str, Any]:
        """Drop the defaults of version 1, whose discriminant had no rivals."""
        if (options.get("prior"), options.get("photos")) == (0.9, 0.6):
            return {key: each for key, each in options.items() if key not in ("prior", "photos")}
        return options

    def migrate_state(self, state: dict[str, Tensor], version: int) -> dict[str, Tensor]:  # type: ignore[override]
        """Version 1 had no rivals, and rows only for labels that were scarce beside the median."""
        migrated = {
            name: torch.zeros_like(t, device="cpu") for name, t in self.state_dict().items()
        }
        rows = self.rows.cpu()[self._labels_scarce_beside(torch.median)]
        migrated["weight"][rows, : state["weight"].shape[1]] = state["weight"][:-1]
        migrated["bias"][rows] = state["bias"][:-1]
        return migrated | {"origins": state["origins"]}

    def _labels_scarce_beside(self, usual: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the ids of the labels that are scarce beside the `usual` count of their group."""

        def scarcity(own: Tensor) -> Tensor:
            counts = self.counts[own]
            return _scarcity(counts, usual(counts[counts > 0]))

        return self._by_group(scarcity).nonzero()[:, 0]

    def _lifts(self) -> Tensor:
        """Return the size [A + O] of each label's lift."""
        if self._original_lifts is not None:
            return self._original_lifts
        is_added = self._origins() == _ADDED
        return self._by_group(lambda own: lifts(self.counts[own], is_added[own]))

    def _by_group(self, work: Callable[[Tensor], Tensor]) -> Tensor:
        """Return [A + O] what `work` gives for the mask of each group that has photos."""
        found = torch.zeros_like(self.counts)
        for own in self.groups == self.groups.unique()[:, None]:
            found[own] = work(own) if self.counts[own].any() else 0
        return found

    def _origins(self) -> Tensor:
        """Mark as added the labels that came with a `--from` run, unless it brought most labels."""
        origins = self.origins.cpu()
        is_new = (origins == _UNMET) & (self.counts > 0)
        origin = _ADDED if is_new.sum() <= (origins != _UNMET).sum() else _ORIGINAL
        return origins.masked_fill(is_new, origin)

    def _inputs(self, features: Features) -> Tensor:
        """Return [B, D] the backbone's own embedding at unit length, and then the moments."""
        unit = F.normalize(self.context.backbone.project(features.pooled.float()), dim=1)
        return torch.cat([unit, *(features.moments[d].flatten(1).float() for d in self.depths)], 1)

    def _words(self) -> Tensor:
        """Return each scarce label's prompt less its rivals' mean, or 0 without a text tower."""
        found = torch.zeros(len(self.scarce), self.weight.shape[1])
        if self.context.backbone.text is not None and list_parts("labels", _WORDS):
            cls = get_part("labels", _WORDS)
            prompts = cls(cls.Options(), self.context).to(self.weight.device).eval()
            words = F.normalize(torch.cat(prompts.primitives()).float(), dim=1).cpu()
            rivals = F.normalize((self.groups[self.scarce, None] == self.groups).float(), p=1)
            found[:, : words.shape[1]] = words[self.scarce] - rivals @ words
        return found
