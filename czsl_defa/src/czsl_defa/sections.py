"""The report section that plots real and synthesised features of unseen pairs (Figure 4)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import Embeddings, Section, UserError
from czsl_defa.cartesian import Cartesian
from czsl_defa.fusion import Fusion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

    from czsl_report import Evidence, Page

_PAIRS = 6
_PHOTOS = 16
_LONGEST_NAME = 35


@dataclass(frozen=True, kw_only=True)
class _Sample:
    """M photos of P unseen pairs, each with two training photos to synthesise its pair from."""

    pairs: Tensor
    """[P, 2] attribute and object ids."""
    group: Tensor
    """[M] each photo's row in `pairs`."""
    photos: Tensor
    """[M] the photos' ids."""
    attribute_photos: Tensor
    """[M] the id of a training photo with the same attribute."""
    object_photos: Tensor
    """[M] the id of a training photo with the same object."""


class Synthesis(Section):
    """Plots a t-SNE of unseen pairs' real features and those that the composer synthesises.

    The section appears in the report of any run that uses `defa-fusion` or `cartesian`.
    """

    title = "Real and synthesised features"
    order = 80

    def write(self, evidence: "Evidence", page: "Page") -> None:
        if not (evidence.uses(Fusion) or evidence.uses(Cartesian)):
            return
        composer = next(iter(evidence.run.parts("composer").values()), None)
        if composer is None:
            return
        sample = _draw(evidence)
        photos = _embed(evidence, sample.photos)
        attributes = _embed(evidence, sample.attribute_photos)["attribute"]
        objects = _embed(evidence, sample.object_photos)["object"]
        synthesised = {"From two training photos": _unit(composer(attributes, objects))}
        # A direct path that only Eq. 8 uses plays no part in classification, so plot the composed.
        path = "composed"
        weighted = any(evidence.settings.get(f"paths.direct.{key}") for key in ("score", "loss"))
        if weighted and photos.direct is not None:
            path = "direct"
            synthesised["From the photo's own attribute and object"] = _unit(photos["composed"])
        real = _unit(photos[path])

        page.text(
            f"The unseen pairs with the most photos, and up to {_PHOTOS} photos of each. A circle "
            f"is a photo's {path} pair feature. A cross is what the composer makes of an attribute "
            "feature and an object feature. Taken from two training photos, these give a pair that "
            "the model has never been shown."
        )
        figure = page.plot(
            "t-SNE of unit-length features. Where synthesis works, "
            "crosses lie among the circles of their colour. t-SNE distorts distances, so the table "
            "measures them in the features' own space, against the mean of each pair's circles.",
            height=4.6,
            width=4 * len(synthesised) + 3.5,
        )
        rows = []
        for place, (title, features) in enumerate(synthesised.items(), 1):
            axes = figure.add_subplot(1, len(synthesised), place, title=title, xticks=[], yticks=[])
            handles = _scatter(axes, real, features, sample.group)
            rows.append([title, *agreement(real, features, sample.group)])
        names = [_shortened(evidence.name(pair)) for pair in sample.pairs]
        figure.legend(handles, names, loc="outside lower center", ncols=3)
        page.table(
            ["Synthesised", "Cosine to own pair", "To the other pairs", "Nearest to own pair, %"],
            rows,
        )


def agreement(real: Tensor, synthesised: Tensor, group: Tensor) -> list[str | None]:
    """Return table cells that say how near synthesised features lie to the real ones.

    Args:
        real: [M, W] unit-length features of photos. A pair's centre is the mean of its rows.
        synthesised: [M, W] unit-length features that the composer made.
        group: [M] each row's pair.

    Returns:
        The mean cosine to the own pair's centre, the mean cosine to the other centres, and the
        percentage of rows that are nearest to their own. With one pair, the last two are None.
    """
    own = F.one_hot(group).bool()
    cosines = synthesised @ F.normalize(own.T.float() @ real).T
    if own.all():
        return [f"{cosines.mean():.2f}", None, None]
    nearest = cosines[own] > cosines.masked_fill(own, -torch.inf).amax(1)
    return [
        f"{cosines[own].mean():.2f}",
        f"{cosines[~own].mean():.2f}",
        f"{100 * nearest.float().mean():.1f}",
    ]


def _draw(evidence: "Evidence") -> _Sample:
    """Sample photos of the unseen pairs that have the most."""
    generator = torch.Generator().manual_seed(0)
    pairs = _commonest_unseen_pairs(evidence, generator)
    train = evidence.labels[evidence.train_ids]

    def draw_training_photos(matches: Tensor, count: int) -> Tensor:
        pool = evidence.train_ids[matches]
        return pool[torch.randint(len(pool), (count,), generator=generator)]

    photos, attribute_photos, object_photos = [], [], []
    for pair in pairs:
        own = evidence.ids[(evidence.outcome.labels == pair).all(1)]
        own = own[torch.randperm(len(own), generator=generator)[:_PHOTOS]]
        photos.append(own)
        attribute_photos.append(draw_training_photos(train[:, 0] == pair[0], len(own)))
        object_photos.append(draw_training_photos(train[:, 1] == pair[1], len(own)))
    return _Sample(
        pairs=pairs,
        group=torch.repeat_interleave(torch.tensor([len(each) for each in photos])),
        photos=torch.cat(photos),
        attribute_photos=torch.cat(attribute_photos),
        object_photos=torch.cat(object_photos),
    )


def _commonest_unseen_pairs(evidence: "Evidence", generator: torch.Generator) -> Tensor:
    """Return [P, 2] the unseen pairs with most photos, of those that training photos can make."""
    outcome = evidence.outcome
    pairs, counts = outcome.labels[~outcome.seen].unique(dim=0, return_counts=True)
    order = torch.randperm(len(pairs), generator=generator)  # Break ties at random, not by name.
    pairs = pairs[order][counts[order].argsort(descending=True, stable=True)]
    train = evidence.labels[evidence.train_ids]
    pairs = pairs[torch.isin(pairs[:, 0], train[:, 0]) & torch.isin(pairs[:, 1], train[:, 1])]
    if not len(pairs):
        raise UserError("No unseen pair has both its attribute and its object in training photos.")
    return pairs[:_PAIRS]


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 1]}…"


def _embed(evidence: "Evidence", ids: Tensor) -> Embeddings:
    batches = [batch.present() for batch in evidence.embeddings(ids)]
    joined = {path: torch.cat([batch[path] for batch in batches]) for path in batches[0]}
    return Embeddings(**joined, extras={})


def _unit(features: Tensor) -> Tensor:
    return F.normalize(features.float()).cpu()


def _scatter(
    axes: "Axes", real: Tensor, synthesised: Tensor, group: Tensor
) -> list["PathCollection"]:
    """Plot the t-SNE of `real` and `synthesised` [M, W], and return one legend handle per pair."""
    from sklearn.manifold import TSNE  # Slow to import, and most reports have no use for it.

    features = torch.cat([real, synthesised]).numpy()
    perplexity = min(30, (len(features) - 1) / 3)
    tsne = TSNE(perplexity=max(perplexity, 1), init="random", method="exact", random_state=0)
    circles, crosses = torch.from_numpy(tsne.fit_transform(features)).chunk(2)
    axes.spines[:].set_visible(True)
    handles = []
    for index in group.unique().tolist():
        members = group == index
        colour = f"C{index}"
        x, y = circles[members].T
        handles.append(axes.scatter(x, y, s=42, c=colour, alpha=0.65, linewidths=0))
        x, y = crosses[members].T
        axes.scatter(x, y, s=30, c=colour, marker="x", linewidths=1.4)
    return handles
