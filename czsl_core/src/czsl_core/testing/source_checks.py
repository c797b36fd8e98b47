"""Checks of the parts outside a model: word vectors, data formats, files and commands."""

import inspect
import tempfile
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import click
import numpy as np
import torch

from czsl_core.api import resolve
from czsl_core.common.errors import listed
from czsl_core.data.data_format import DataFormat, DataSettings, Records
from czsl_core.data.dataset import SPLITS
from czsl_core.data.provider import DataProvider
from czsl_core.data.splitter import Splitter
from czsl_core.extensions.engine import Engine
from czsl_core.extensions.tracker import Tracker
from czsl_core.features.pixels import drawn_pixels
from czsl_core.model.assembly import build_backbone
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.parts.context import Context
from czsl_core.runs.callback import Callback
from czsl_core.runs.deployment import Deployment
from czsl_core.runs.run import Run
from czsl_core.testing import stand_ins
from czsl_core.testing.expecting import close, expect, expect_tensor, expect_type
from czsl_core.testing.kind_check import KindCheck
from czsl_core.testing.subject import Subject
from czsl_core.testing.tiny import TinyCnn

_NAMES = (*stand_ins.ATTRIBUTES, *stand_ins.OBJECTS)
_INTERFACES: dict[str, type] = {
    "tracker": Tracker,
    "data-provider": DataProvider,
    "deployment": Deployment,
    "check": KindCheck,
}


def word_shapes(subject: Subject) -> None:
    vectors = _vectors(subject, _NAMES)
    expect(
        len(vectors.unique(dim=0)) > 1,
        "Every name gets the same vector. Compute it from the name.",
    )


def word_contract(subject: Subject) -> None:
    rows = [len(_NAMES) - 1, 0, 0, 2]
    whole = _vectors(subject, _NAMES)
    some = _vectors(subject, [_NAMES[row] for row in rows], seed=1)
    expect(
        close(whole[rows], some, 1e-3),
        "A name's vector depends on chance, or on other names. Compute it from the name alone.",
    )


@torch.no_grad()
def _vectors(subject: Subject, names: list[str] | tuple[str, ...], seed: int = 0) -> torch.Tensor:
    settings = subject.setups[""]
    dataset = stand_ins.dataset()
    context = Context(
        attributes=dataset.attributes,
        objects=dataset.objects,
        train_labels=torch.tensor(dataset.labels[dataset.ids("train")]),
        seen_pairs=torch.tensor(dataset.pairs["train"]),
        backbone=build_backbone(settings),
        embeddings=settings.embeddings,
        paths={},
    )
    torch.manual_seed(seed)
    choice = subject.choice(settings)
    vectors = choice.cls(choice.options, context).vectors(list(names))
    expect_tensor("The result of `vectors`", vectors, None, N=len(names), K=None)
    return vectors


def recognition(subject: Subject) -> None:
    data_format = subject.entry.load()()
    expect(isinstance(data_format, DataFormat), "Subclass czsl_core.DataFormat.")
    with tempfile.TemporaryDirectory() as folder:
        junk = Path(folder, "junk.bin")
        junk.write_bytes(bytes(range(255, -1, -1)))
        empty = Path(folder, "empty")
        empty.mkdir()
        claimed = [path.name for path in (junk, empty) if data_format.recognises(path)]
    # A format with a negative priority is a fallback: it takes any path, to say what is wrong.
    expect(
        not claimed or data_format.priority < 0,
        "It recognises an empty folder or a file of random bytes, and so would take over others' "
        "data. Look for what only your format has.",
    )


def reading(subject: Subject) -> None:
    assert subject.data is not None
    data_format = subject.entry.load()()
    settings = DataSettings(path=subject.data)
    expect(data_format.recognises(subject.data), f"`recognises` must be true of {subject.data}.")
    records = data_format.read(subject.data, settings)
    expect_type("The result of `read`", records, Records, "Records")
    expect(records.images, f"`read` must find some photos in {subject.data}.")
    for name in ("images", "attributes", "objects", "splits", "groups"):
        values = getattr(records, name)
        expect(
            values is None
            or (len(values) == len(records.images) and all(isinstance(v, str) for v in values)),
            f"`{name}` must hold one str for each of the {len(records.images)} photos.",
        )
    expect(set(records.splits or ()) <= set(SPLITS), f"Each of `splits` must be in {SPLITS}.")
    absent = [image for image in records.images if image and not (records.root / image).is_file()]
    expect(not absent, f"There is no {listed(absent, 3)}. Give paths relative to `root`.")


def recipe(subject: Subject) -> None:
    resolve(Path(subject.entry.load()), overrides=subject.overrides, backbone=subject.backbone)


def command(subject: Subject) -> None:
    loaded = subject.entry.load()
    expect(isinstance(loaded, click.Command), "Decorate the function with @click.command().")
    expect(subject.entry.registration.summary, "Register it with a summary, for `czsl --help`.")
    expect(loaded.help, "Give the function a docstring, for the command's own --help.")


def splitter(subject: Subject) -> None:
    part = subject.entry.load()()
    expect(isinstance(part, Splitter), "Subclass czsl_core.Splitter.")
    dataset = stand_ins.dataset()
    pool = replace(dataset, splits=np.zeros_like(dataset.splits))
    groups = np.arange(len(dataset.images)) // 2
    splits = list(part.split(pool, groups, DataSettings()))
    again = list(part.split(pool, groups, DataSettings()))
    expect(
        len(splits) == len(groups) and set(splits) <= set(SPLITS),
        f"`split` must give one of {SPLITS} for each row.",
    )
    expect(
        len(set(zip(groups, splits, strict=True))) == len(set(groups)),
        "Rows with the same value in `groups` must get the same split.",
    )
    expect(splits == again, "One seed must give one split. Draw from `settings.split_seed`.")


def callback(subject: Subject) -> None:
    cls = subject.entry.load()
    expect(isinstance(cls, type) and issubclass(cls, Callback), "Subclass czsl_core.Callback.")
    expect(
        set(cls.answer_fields.values()) <= {bool, int, float, str},
        "The type of each of `answer_fields` is bool, int, float or str.",
    )
    expect(
        bool(cls.answer_fields) == (cls.on_predict is not Callback.on_predict),
        "Name in `answer_fields` each field that `on_predict` gives.",
    )
    methods = [name for name, value in vars(cls).items() if inspect.isfunction(value)]
    for name in methods:
        near = get_close_matches(name, vars(Callback), 1, 0.8)
        expect(near in ([], [name]), f"`{name}` is never called. Did you mean `{listed(near)}`?")


def method(subject: Subject) -> None:
    function = subject.entry.load()
    expect(callable(function), "Register a function.")
    expect(inspect.signature(function).parameters, "Its first parameter must take the `Run`.")
    name = subject.entry.name
    expect(not hasattr(Run, name), f"`Run` has a `{name}` of its own. Choose another name.")


def interface(subject: Subject) -> None:
    """Check the class alone. Calling a tracker, for one, could reach the user's service."""
    base = _INTERFACES[subject.kind]
    name = "czsl_core.testing.KindCheck" if base is KindCheck else f"czsl_core.{base.__name__}"
    cls = subject.entry.load()
    expect(isinstance(cls, type) and issubclass(cls, base), f"Subclass {name}.")
    missing = sorted(cls.__abstractmethods__)
    expect(not missing, f"Define: {listed(missing)}.")


class _Pooling(torch.nn.Module):
    def __init__(self, extractor: FeatureExtractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.extractor.features(self.extractor.normalised(pixels)).pooled,)


@torch.no_grad()
def engine(subject: Subject) -> None:
    part = subject.entry.load()()
    expect(isinstance(part, Engine), "Subclass czsl_core.Engine.")
    settings = resolve(backbone=TinyCnn, labels="czsl_core/vectors", device="cpu")
    extractor = FeatureExtractor(build_backbone(settings), [], settings.config).eval()
    network = _Pooling(extractor).eval()
    example, other = drawn_pixels(extractor.backbone.preprocessing, 8).chunk(2)
    for precision in part.precisions:
        compiled = part.compile(network, example, precision)
        [found] = compiled(other)
        [expected] = network(other)
        tolerance = 1e-3 if precision == "fp32" else 0.2
        error = float((found - expected).norm() / expected.norm())
        expect(
            error < tolerance,
            f"In {precision}, its features differ from torch's by {error:.1%} on a new batch.",
        )
