"""The base of every group of settings, and its validation with messages that name the key."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from czsl_core.common.errors import UnknownName, UserError, did_you_mean

M = TypeVar("M", bound=BaseModel)

NONE = "none"
"""TOML has no null, so this word stands for it in recipes and flags."""
DEEPEST = 32
"""The most levels of tables and lists in settings. The code that walks them is recursive."""


def plain_value(value: Any) -> Any:
    """Return a scalar or an array of NumPy, pandas or torch as Python's own number or list."""
    is_array = hasattr(value, "tolist") and not isinstance(value, type)
    return value.tolist() if is_array else value


class Options(BaseModel):
    """A part's options. Give each a type, a default and a `Field(description=...)`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Read `none` as None, and `3` or `3,6,9` as a list, where the option's type is one."""
        value = plain_value(value)
        annotation = cls.model_fields[info.field_name or ""].annotation
        types = (annotation, *get_args(annotation))
        if isinstance(value, str) and value.lower() == NONE and type(None) in types:
            return None
        if any(get_origin(each) in (tuple, list) for each in types):
            if isinstance(value, str):
                items = [item.strip() for item in value.split(",")]
                return [item for item in items if item.lower() not in ("", NONE)]
            if isinstance(value, int | float):
                return [value]
        return value


LocalPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
"""A path option. It is stored absolute, so that a run opens from any working directory."""


def validated(schema: type[M], values: Mapping[str, Any], prefix: str = "") -> M:
    """Return `values` as an instance of `schema`, or raise a `UserError` that names the bad key.

    Args:
        schema: A pydantic model, such as a part's `Options`.
        values: The settings, nested as in a recipe.
        prefix: What stands before each key in a message, such as "runtime.".
    """
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = prefix + ".".join(str(step) for step in fault["loc"] if isinstance(step, str))
        if fault["type"] == "extra_forbidden":
            key = _first_full_key(key, fault["input"])
            advice = _suggest_key(key, list(keys(schema, prefix)))
            raise UnknownName(f"Unknown setting '{key}'. {advice}", key) from error
        if fault["type"] == "missing":
            raise UserError(f"{key} needs a value.") from error
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "model_type":
            reason = "It is a table of settings"
        raise UserError(f"{key.rstrip('.')} cannot be {fault['input']!r}. {reason}.") from error


def keys(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield every dotted key of a schema."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _first_full_key(key: str, value: Any) -> str:
    """Return `key` or, if its value is a table, the dotted key of the first setting in that."""
    while isinstance(value, dict) and value:
        name, value = next(iter(value.items()))
        key += f".{name}"
    return key


def _suggest_key(key: str, known: list[str]) -> str:
    """Return a sentence that suggests one of the `known` keys in place of an unknown one."""
    # The right word in the wrong table is a more common mistake than a misspelling.
    word = _last_word(key).replace("-", "_")
    candidates = [each for each in known if word in _spellings(_last_word(each))]
    if not candidates and not get_close_matches(key, known, cutoff=0.8):
        near = get_close_matches(word, [_last_word(each) for each in known], n=1)
        candidates = [each for each in known if _last_word(each) in near]
    if not candidates:
        return did_you_mean(key, known)
    nearest = get_close_matches(key, candidates, n=1, cutoff=0)[0]
    return f"Did you mean '{nearest}'?"


def _last_word(key: str) -> str:
    return key.rpartition(".")[2]


def _spellings(name: str) -> tuple[str, str]:
    """Return a name in full and by its initials, as `lr` is for `learning_rate`."""
    return name, "".join(word[:1] for word in name.split("_"))


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested dicts into dotted keys: {"train": {"epochs": 3}} → {"train.epochs": 3}."""
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested dicts: {"train.epochs": 3} → {"train": {"epochs": 3}}."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        if key.count(".") >= DEEPEST:
            raise UserError(f"'{key[:40]}…' is nested over {DEEPEST} levels deep.")
        for step in reversed(key.split(".")):
            value = {step.strip(): value}
        nested = merge(nested, value)
    return nested


def merge(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Return both sets of nested settings as one. Where they share a key, `later` wins."""
    merged = dict(earlier)
    for key, value in later.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def without(tables: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Return a recipe's tables without the settings TABLE.NAME in `keys`."""
    kept = dict(tables)
    for full_key in keys:
        table, _, name = full_key.partition(".")
        if isinstance(kept.get(table), dict):
            kept[table] = {key: value for key, value in kept[table].items() if key != name}
            if not kept[table]:
                del kept[table]
    return kept
