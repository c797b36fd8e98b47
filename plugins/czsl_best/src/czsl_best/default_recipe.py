"""The recipe of a run that names none."""

from collections.abc import Mapping, Sequence
from typing import Any

from czsl_core import Callback, Request, Settings, read_config


class DefaultRecipe(Callback):
    """Gives the recipe `default` to a new run that trains and has no other."""

    order = 5  # After `--from`, which brings the earlier run's recipe.

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        if request.recipe or request.resumes or request.given.get("train.epochs") == 0:
            return request.recipe
        tables, _ = read_config("recipe", "czsl_best/default")
        return [tables]

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return False  # It has nothing to do once the settings are resolved.
