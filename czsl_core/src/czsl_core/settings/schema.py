"""The settings that belong to no part."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, create_model, field_validator, model_validator

from czsl_core.common.errors import UserError
from czsl_core.common.options import NONE, Options, keys
from czsl_core.data.data_format import DataSettings
from czsl_core.plugins.registry import registry
from czsl_core.settings.metric import DEFAULT_METRIC, EpochMetric, check_metric

Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0)] | None


class Parts(Options):
    """The table [parts]: the registered name of each part of the model."""

    backbone: str | None = Field(
        None, description="The image network. With all of czsl installed, ResNet-18 by default."
    )
    words: str | None = Field(
        None,
        description="The source of word vectors. With all of czsl installed, a sentence encoder "
        "by default.",
    )
    labels: str | None = Field(
        None,
        description="The label encoder, which embeds attributes, objects and pairs. With all of "
        "czsl installed, the default is prompts on a backbone with a text tower, and otherwise an "
        "MLP on word vectors.",
    )
    encoder: str = Field(
        "mlp", description="The image encoder, which turns the backbone's features into embeddings."
    )
    tuner: tuple[str, ...] = Field((), description="Parts that add modules to the backbone.")
    composer: str | None = Field(
        "sum",
        description="The part that combines a photo's attribute and object embeddings into a "
        "pair's.",
    )
    scorer: str = Field(
        "similarity", description="The part that compares image and label embeddings."
    )
    augmenter: tuple[str, ...] = Field(
        (), description="Parts that make synthetic training samples."
    )
    loss: tuple[str, ...] = Field(("cross-entropy",), description="The losses, which are added up.")
    debiaser: str | None = Field(
        None, description="The part that corrects training for imbalanced labels."
    )
    score_term: tuple[str, ...] = Field(
        (), description="Parts whose scores are added to the scorer's."
    )
    evaluator: tuple[str, ...] = Field(
        ("gzsl",), description="Parts that compute metrics. `gzsl` always runs."
    )
    filter: str | None = Field(
        None,
        description="The part that rates how feasible each pair of the open world is. With all of "
        "czsl installed, there is a default.",
    )
    adaptation: str | None = Field(
        None, description="The part that adapts the scores to unlabelled photos at test time."
    )


class Tuning(Options):
    """The table [tuning]: which of the backbone's weights learn, and the size of its input."""

    mode: Literal["frozen", "lora", "full"] = Field(
        "frozen", description="How the backbone learns."
    )
    blocks: int | Literal["all"] | None = Field(
        None,
        description="How many top blocks learn, or `all`. By default, 2 with LoRA, else the whole "
        "backbone.",
    )
    lora_rank: int = Field(4, ge=1, description="The rank of each LoRA update.")
    lora_alpha: float | None = Field(
        None,
        gt=0,
        description="LoRA updates are scaled by alpha / rank. By default, alpha is the rank.",
    )
    lora_dropout: float = Field(0.0, ge=0, lt=1, description="The dropout rate on LoRA's input.")
    lora_targets: tuple[Literal["query", "key", "value", "output"], ...] = Field(
        ("query", "value"), min_length=1, description="The attention projections that get LoRA."
    )
    image_size: int | str | None = Field(
        None,
        description="The input size: a square's side, or WIDTHxHEIGHT for the whole photo at that "
        "size. Each side is 8 to 2048 pixels. By default, the pretrained size.",
    )
    resize: Literal["crop", "squash"] | None = Field(
        None,
        description="`crop` keeps a photo's centre, and `squash` stretches all of it to fit. By "
        "default, `squash` for WIDTHxHEIGHT, and otherwise as the weights were trained.",
    )

    @field_validator("blocks", mode="before")
    @classmethod
    def _a_count_or_all(cls, blocks: Any) -> int | str | None:
        text = str(blocks).strip().lower()
        if text == NONE:
            return None
        if text == "all":
            return text
        if not re.fullmatch(r"0*[1-9]\d{0,5}(\.0*)?", text):
            raise ValueError("Give a number of blocks from 1, or all")
        return int(float(text))

    @field_validator("image_size", mode="before")
    @classmethod
    def _one_or_two_sides(cls, size: Any) -> int | str | None:
        if size is None or str(size).lower() == NONE:
            return None
        found = re.fullmatch(r"\s*(\d+)(?:\.0*)?\s*(?:[xX×]\s*(\d+)\s*)?", str(size))
        sides = [int(side) for side in found.groups() if side] if found else []
        if not sides or not all(8 <= side <= 2048 for side in sides):
            raise ValueError("Give 8 to 2048 pixels, as in 128, or WIDTHxHEIGHT, as in 128x96")
        if len(sides) == 1:
            return sides[0]
        return f"{sides[0]}x{sides[1]}"


class Rates(Options):
    """Learning rates by kind of part. One that is unset is `train.learning_rate`."""

    backbone: Rate = Field(
        None,
        description="The backbone's rate. In `full` mode, the default is `learning_rate` / 10.",
    )
    words: Rate = Field(
        None, description="The rate of word vectors and soft prompts. By default, that of `labels`."
    )
    labels: Rate = Field(None, description="The label encoder's rate.")
    encoder: Rate = Field(None, description="The image encoder's rate.")
    tuner: Rate = Field(None, description="The tuners' rate. By default, that of `encoder`.")
    composer: Rate = Field(None, description="The composer's rate.")
    scorer: Rate = Field(None, description="The scorer's rate.")
    augmenter: Rate = Field(None, description="The rate of the augmenters' own weights.")
    loss: Rate = Field(None, description="The rate of the losses' own weights.")
    debiaser: Rate = Field(None, description="The debiaser's rate.")
    score_term: Rate = Field(None, description="The score terms' rate.")


class Train(Options):
    """The table [train]: the optimiser, the schedule and the choice of the epoch to keep."""

    epochs: int = Field(12, ge=0, description="Training epochs. 0 evaluates without training.")
    batch_size: int = Field(128, ge=1, description="Photos per step, over all processes.")
    accumulate: int = Field(
        1, ge=1, description="Micro-batches per batch, for gradient accumulation."
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="The seed of training. It does not change the data split."
    )
    optimizer: Literal["adam", "adamw", "sgd"] = Field(
        "adam", description="The optimiser. SGD has a momentum of 0.9."
    )
    learning_rate: float = Field(
        1e-3, gt=0, description="The learning rate at the schedule's peak."
    )
    rates: Rates = Rates()
    weight_decay: float = Field(0.0, ge=0, description="The optimiser's weight decay.")
    schedule: Literal["cosine", "constant", "steps"] = Field(
        "cosine", description="How the learning rate changes after the warm-up."
    )
    warmup: float = Field(
        0.0, ge=0, lt=1, description="The fraction of the run over which the rate rises linearly."
    )
    milestones: tuple[Fraction, ...] = Field(
        (), description="With `steps`, the fractions of the run at which the rate falls."
    )
    decay: Fraction = Field(0.1, description="What the rate is multiplied by at a milestone.")
    average: Fraction = Field(
        0.0,
        description="Validate and keep a running average of the weights, over about this fraction "
        "of the run's steps. 0 turns it off.",
    )
    clip_gradients: float | None = Field(
        None, gt=0, description="Clip the gradients' total norm to this value."
    )
    patience: int | None = Field(
        None, ge=1, description="Stop after this many epochs in which `metric` has not improved."
    )
    min_steps: int = Field(
        0,
        ge=0,
        le=10**6,
        description="The fewest steps in the run. On a dataset that gives fewer, each epoch passes "
        "over the photos several times.",
    )
    keep: Literal["auto", "best", "last"] = Field(
        "auto",
        description="The epoch to keep without folds: the `best` on validation data, or the "
        "`last`. `auto` is `best`, unless the validation split is too small to choose from.",
    )
    metric: str = Field(
        DEFAULT_METRIC,
        description="The validation metric that decides which epoch is best. Name it by its keys "
        "in metrics.json, as in `best_unseen` or, for an evaluator's, `EVALUATOR.NAME`. Put a "
        "minus before the name if lower is better.",
    )
    validation_world: Literal["closed", "open"] = Field(
        "closed", description="The world in which `metric` is measured after each epoch."
    )
    phase_ends: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (),
        description="For each phase of training but the last, the fraction of the run by which it "
        "ends. The optimiser restarts with each phase, and `patience` counts only in the last.",
    )
    phase_patience: int | None = Field(
        None,
        ge=1,
        description="End a phase after this many epochs in which `metric` has not improved.",
    )


class PathSettings(Options):
    """The table [paths.NAME]. Some parts add a path to a run, as a composer adds `composed`."""

    score: float | None = Field(
        None,
        ge=0,
        description="The path's weight in a pair's score. By default, 1 if one of the run's parts "
        "adds this path, and otherwise 0.",
    )
    loss: float | None = Field(
        None,
        ge=0,
        description="The weight of the path's classification loss. By default, 1 if one of the "
        "run's parts adds this path, and otherwise 0.",
    )
    temperature: float | None = Field(
        None, gt=0, description="The path's softmax temperature. By default, the label encoder's."
    )


class Paths(Options):
    """The table [paths]: the weights of the four ways in which a photo is compared with labels."""

    direct: PathSettings = PathSettings()
    composed: PathSettings = PathSettings()
    attribute: PathSettings = PathSettings()
    object: PathSettings = PathSettings()


class Evaluation(Options):
    """The table [evaluation]: what is scored after training, and how the bias is chosen."""

    top_k: int = Field(
        1, ge=1, le=1000, description="A photo is right if its true pair is among its best k."
    )
    open_world: bool = Field(True, description="Also score every attribute × object, at the end.")
    feasibility: bool = Field(False, description="Also score the open world's feasible pairs.")
    threshold: float | None = Field(
        None, description="The feasibility threshold. By default, it is chosen on validation data."
    )
    bias: Literal["auto", "best-hm", "balanced"] = Field(
        "auto",
        description="How the bias on unseen pairs is chosen on validation data, for predictions. "
        "`best-hm` maximises the harmonic mean of seen and unseen accuracy. `balanced` gives each "
        "of the two the same share of its best value. `auto` is `best-hm`, unless the validation "
        "split is too small or the run has folds. Where czsl drew the split, `auto` follows "
        "czsl_deploy's `unseen_share` instead.",
    )
    test: bool = Field(True, description="Score the test split as well as validation.")
    bootstrap: int = Field(
        1000, ge=0, le=100_000, description="Resamples for confidence intervals. 0 turns them off."
    )


class RuntimeSettings(Options):
    """The table [runtime]: the device, the precision, and what trades memory for time."""

    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="`auto` takes CUDA, then Apple's MPS, then the CPU.",
    )
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = Field(
        "auto",
        description="`auto` is `bf16` where the hardware has it, `fp16` on an older card such as "
        "the T4, and otherwise `fp32`. `int8` is for the frozen backbone on a CPU, and leaves the "
        "rest in fp32.",
    )
    workers: int | None = Field(None, ge=1, description="Threads that decode photos.")
    cache: bool = Field(True, description="Keep frozen features and resized photos on disk.")
    checkpointing: bool = Field(False, description="Recompute tuned blocks to save memory.")
    compile: bool = Field(False, description="Pass the backbone's blocks through torch.compile.")
    engine: str = Field(
        "auto",
        description="What runs the frozen backbone: `torch`, or a registered engine. With `auto`, "
        "an installed engine takes the work where it is faster.",
    )


class RunConfig(Options):
    """The settings that belong to no part, with a field for each table of a recipe."""

    parts: Parts = Parts()
    data: DataSettings = DataSettings()
    tuning: Tuning = Tuning()
    paths: Paths = Paths()
    train: Train = Train()
    evaluation: Evaluation = Evaluation()
    runtime: RuntimeSettings = RuntimeSettings()

    @model_validator(mode="after")
    def _has_its_metric(self) -> Self:
        metric = EpochMetric(self.train.metric)
        check_metric(metric, self.parts.evaluator, self.train.validation_world)
        return self


_EXTENDED: dict[str, type[RunConfig]] = {}


def config_schema() -> type[RunConfig]:
    """Return `RunConfig` with a field for each setting that a plugin adds."""
    key = repr(registry().settings)
    if key not in _EXTENDED:
        _EXTENDED[key] = _extended_schema()
    return _EXTENDED[key]


def _extended_schema() -> type[RunConfig]:
    added: dict[str, dict[str, Any]] = {}
    for setting, package in registry().settings.values():
        if setting.key in keys(RunConfig):
            raise UserError(f"{package} adds the setting {setting.key}, which czsl has already.")
        table, name = setting.key.split(".")
        field = Field(setting.default, description=setting.help)
        added.setdefault(table, {})[name] = setting.type, field
    tables: dict[str, Any] = {}
    for table, fields in added.items():
        base = type(getattr(RunConfig(), table, Options()))
        schema = create_model(table.title(), __base__=base, **fields)
        tables[table] = schema, schema()
    return create_model("RunConfig", __base__=RunConfig, **tables)
