"""Any part works with any other: a set of runs in which every two registered parts meet."""

import itertools
import random
from dataclasses import replace

import pytest
import torch

import tiny_clip
from czsl_core import TEXT_TOWER, get_part
from czsl_core.registry import Registry
from czsl_core.testing.tiny import TinyCnn, TinyVit
from czsl_core.training.objective import Objective
from kit import build

KINDS = ("labels", "encoder", "composer", "scorer", "augmenter", "loss", "debiaser")
STACKED = ("augmenter", "loss")
BACKBONES = {"cnn": lambda: TinyCnn, "vit": lambda: TinyVit}
BACKBONES["clip"] = lambda: f"open-clip:{tiny_clip.random_clip()}"


def installed():
    found = Registry()
    found.add_installed()
    assert not found.failures
    names = {kind: [entry.name for entry in found.of_kind(kind)] for kind in KINDS}
    return {"backbone": list(BACKBONES), **names}


def possible(parts):
    """Whether each part's stated needs can be met, by these parts or by kinds not yet chosen."""
    needs = []
    for cls in (get_part(kind, name) for kind, name in parts if kind != "backbone"):
        needs += [*cls.requires_parts, *[("backbone", "clip")] * (TEXT_TOWER in cls.requires)]
    return all(name == wanted for kind, name in parts for of, wanted in needs if of == kind)


def meetings(parts):
    return set(itertools.combinations(sorted(parts), 2))


def covering(names):
    """Greedily, runs that hold every possible two parts, two augmenters or losses included."""
    everything = [(kind, name) for kind, each in names.items() for name in each]
    left = {m for m in meetings(everything) if m[0][0] != m[1][0] or m[0][0] in STACKED}
    left, draw, runs = set(filter(possible, left)), random.Random(0), []

    def holding(wanted):
        parts = set(wanted)
        for kind, each in names.items():
            room = draw.randint(1, 2) if kind in STACKED else 1
            room -= sum(part[0] == kind for part in parts)
            parts |= {(kind, name) for name in draw.sample(each, max(room, 0))}
        return parts

    while left:
        wanted = min(left)
        tried = filter(possible, (holding(wanted) for _ in range(200)))
        runs.append(sorted(max(tried, key=lambda parts: len(meetings(parts) & left))))
        left -= meetings(runs[-1])
    return runs


def assembled(parts):
    flags = {kind: [name for own, name in parts if own == kind] for kind, _ in parts}
    flags = {kind: names if kind in STACKED else names[0] for kind, names in flags.items()}
    forced = {f"augmenter.{name}.start": 0 for name in flags["augmenter"]}
    words = get_part("labels", flags["labels"]).uses_words
    small = flags["labels"] == "word-mlp"
    flags |= {"backbone": BACKBONES[flags["backbone"]]()} | ({"words": "random"} if words else {})
    return build(None, forced | {"train.batch_size": 12}, small_words=small, **flags)


def shifted(tensor):
    return tensor + torch.linspace(-1, 1, tensor.shape[-1]) * tensor.abs().mean()


# By kind, the methods through which a part acts, and how to spoil what each gives.
SPOILERS = {
    "encoder": {"forward": lambda out: replace(out.apply(shifted), extras=out.extras)},
    "composer": {"forward": shifted},
    "labels": {"pairs": shifted},
    "scorer": {"compare": shifted},
    "augmenter": {"augment": lambda out: []},
    "loss": {"forward": lambda out: {name: value + 1 for name, value in out.items()}},
    "debiaser": {"weights": lambda out: None, "offsets": lambda out: None},
}


@pytest.mark.parametrize(
    "parts", covering(installed()), ids=lambda parts: "+".join(name for _, name in parts)
)
def test_every_tensor_learns_and_every_part_counts(parts):
    model, batches = assembled(parts)
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    objective, optimizer = Objective(model), torch.optim.Adam(trained.values(), 1e-2)
    for part in model.all_parts():
        part.on_train_start()
    waiting = set(trained)
    for piece in itertools.islice(batches.epoch(0), 3):
        optimizer.zero_grad()
        loss = objective(piece)
        assert loss.isfinite()
        loss.backward()
        waiting -= {n for n, each in trained.items() if each.grad is not None and each.grad.any()}
        optimizer.step()
    assert not waiting

    @torch.no_grad()
    def loss_now():
        torch.manual_seed(1)
        return float(objective(piece))

    model.eval()
    whole = loss_now()
    assert loss_now() == whole
    for kind, name in (part for part in parts if part[0] != "backbone"):
        part = model.of_kind(kind)[name]
        with pytest.MonkeyPatch.context() as patch:
            for method, spoil in SPOILERS[kind].items():
                real = getattr(part, method)
                patch.setattr(part, method, lambda *a, f=real, g=spoil: g(f(*a)))
            assert loss_now() != whole, f"{kind} {name} has no effect"

    with torch.no_grad():
        pairs = torch.ones_like(model.seen_index).nonzero()
        scores = model.score(model.embed(piece.inputs), model.candidates(pairs))
    assert scores.shape == (len(piece.ids), len(pairs)) and scores.isfinite().all()
