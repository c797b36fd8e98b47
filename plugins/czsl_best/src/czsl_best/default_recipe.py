"""The recipe of a run that names none."""

from collections.abc import Mapping, Sequence
from typing import Any

from czsl_core import Callback, Request, Settings, read_config


class DefaultRecipe(Callback):
    """Gives the recipe `default` to a new run that trains and has no other.

    A run that replaces the list of losses goes without it, since its paths rely on its losses.
    """

    order = 5  # After `--from`, which brings the earlier run's recipe.

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        given = request.given
        if request.recipe or request.resumes:
            return request.recipe
        if given.get("train.epochs") == 0 or "parts.loss" in given:
            return request.recipe
        tables, _ = read_config("recipe", "czsl_best/default")
        if any(key.startswith("encoder.mlp.") for key in given):  # Its option chooses it.
            return [tables, {"parts": {"encoder": "czsl_core/mlp"}}]
        return [tables]

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return False  # It has nothing to do once the settings are resolved.
