"""The settings that belong to no part."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, field_validator

from czsl_core.common.errors import UserError
from czsl_core.common.options import NONE, Options, keys
from czsl_core.data.data_format import DataSettings
from czsl_core.plugins.registry import registry

Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0)] | None


class Parts(Options):
    backbone: str | None = Field(
        None, description="The backbone. In the bundle, ResNet-18 by default."
    )
    words: str | None = Field(
        None,
        description="The source of word vectors. In the bundle, a sentence encoder by default.",
    )
    labels: str | None = Field(
        None,
        description="The label encoder. In the bundle, the default is prompts on a backbone with a "
        "text tower, and otherwise an MLP on word vectors.",
    )
    encoder: str = "mlp"
    tuner: tuple[str, ...] = Field((), description="Parts that add modules to the backbone.")
    composer: str | None = "sum"
    scorer: str = "similarity"
    augmenter: tuple[str, ...] = ()
    loss: tuple[str, ...] = ("cross-entropy",)
    debiaser: str | None = None
    score_term: tuple[str, ...] = Field(
        (), description="Parts whose scores are added to the scorer's."
    )
    evaluator: tuple[str, ...] = Field(("gzsl",), description="The evaluators. `gzsl` always runs.")
    filter: str | None = Field(
        None, description="What rates the open world's pairs. The bundle has a default."
    )
    adaptation: str | None = Field(None, description="What adapts the scores at test time.")


class Tuning(Options):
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
        if text in (NONE, "all"):
            return None if text == NONE else text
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
        return sides[0] if len(sides) == 1 else f"{sides[0]}x{sides[1]}"


class Rates(Options):
    """Learning rates by kind of part. One that is unset is `train.learning_rate`."""

    backbone: Rate = Field(
        None,
        description="The backbone's rate. In `full` mode, the default is `learning_rate` / 10.",
    )
    words: Rate = Field(
        None, description="The rate of word vectors and soft prompts. By default, that of `labels`."
    )
    labels: Rate = None
    encoder: Rate = None
    tuner: Rate = Field(None, description="The tuners' rate. By default, that of `encoder`.")
    composer: Rate = None
    scorer: Rate = None
    augmenter: Rate = None
    loss: Rate = None
    debiaser: Rate = None
    score_term: Rate = None


class Train(Options):
    epochs: int = Field(12, ge=0, description="Training epochs. 0 evaluates without training.")
    batch_size: int = Field(128, ge=1, description="Photos per step, over all processes.")
    accumulate: int = Field(
        1, ge=1, description="Micro-batches per batch, for gradient accumulation."
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="The seed of training. It does not change the data split."
    )
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    learning_rate: float = Field(
        1e-3, gt=0, description="The learning rate at the schedule's peak."
    )
    rates: Rates = Rates()
    weight_decay: float = Field(0.0, ge=0)
    schedule: Literal["cosine", "constant", "steps"] = "cosine"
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
        None, ge=1, description="Stop after this many epochs with no better exact AUC."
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
    validation_world: Literal["closed", "open"] = Field(
        "closed", description="The world whose exact validation AUC chooses the epoch."
    )
    phase_ends: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (),
        description="For each phase of training but the last, the fraction of the run by which it "
        "ends. The optimiser restarts with each phase, and `patience` counts only in the last.",
    )
    phase_patience: int | None = Field(
        None, ge=1, description="End a phase after this many epochs with no better exact AUC."
    )


class PathSettings(Options):
    score: float | None = Field(
        None, ge=0, description="The path's score weight. By default, 1 if a part brings the path."
    )
    loss: float | None = Field(
        None, ge=0, description="The path's loss weight. By default, 1 if a part brings the path."
    )
    temperature: float | None = Field(
        None, gt=0, description="The path's softmax temperature. By default, the label encoder's."
    )


class Paths(Options):
    direct: PathSettings = PathSettings()
    composed: PathSettings = PathSettings()
    attribute: PathSettings = PathSettings()
    object: PathSettings = PathSettings()


class Evaluation(Options):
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
        description="The deployed bias: that with the best harmonic mean on validation data, or "
        "that at which seen and unseen accuracy have the same share of their best. `auto` "
        "is `best-hm`, unless the validation split is too small or the run has folds. On a drawn "
        "split, the bundle chooses for the data's share of unseen pairs instead.",
    )
    test: bool = Field(True, description="Score the test split as well as validation.")
    bootstrap: int = Field(
        1000, ge=0, le=100_000, description="Resamples for confidence intervals. 0 turns them off."
    )


class RuntimeSettings(Options):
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
    parts: Parts = Parts()
    data: DataSettings = DataSettings()
    tuning: Tuning = Tuning()
    paths: Paths = Paths()
    train: Train = Train()
    evaluation: Evaluation = Evaluation()
    runtime: RuntimeSettings = RuntimeSettings()


_EXTENDED: dict[str, type[RunConfig]] = {}


def config_schema() -> type[RunConfig]:
    """Return `RunConfig` with a field for each setting that a plugin adds."""
    if (key := repr(declared := registry().settings)) not in _EXTENDED:
        added: dict[str, dict[str, Any]] = {}
        for setting, package in declared.values():
            if setting.key in keys(RunConfig):
                raise UserError(
                    f"{package} adds the setting {setting.key}, which czsl has already."
                )
            table, name = setting.key.split(".")
            field = Field(setting.default, description=setting.help)
            added.setdefault(table, {})[name] = setting.type, field
        tables: dict[str, Any] = {}
        for table, fields in added.items():
            base = type(getattr(RunConfig(), table, Options()))
            schema = create_model(table.title(), __base__=base, **fields)
            tables[table] = schema, schema()
        _EXTENDED[key] = create_model("RunConfig", __base__=RunConfig, **tables)
    return _EXTENDED[key]
