"""Which of czsl's own packages has what, so that an error can name one that is not installed."""

COMMAND_PACKAGES = {
    "audit": "czsl_data",
    "data": "czsl_data",
    "calibrate": "czsl_deploy",
    "predict": "czsl_deploy",
    "refit": "czsl_deploy",
    "search": "czsl_deploy",
    "export": "czsl_export",
    "report": "czsl_report",
    "cache": "czsl_tools",
    "check": "czsl_tools",
    "compare": "czsl_tools",
    "new-plugin": "czsl_tools",
    "score": "czsl_tools",
    "share": "czsl_tools",
    "sweep": "czsl_tools",
}
"""The package of each command that the core does not have."""

DEFAULT_PACKAGES = {"backbone": "czsl_vision", "words": "czsl_words", "filter": "czsl_words"}
"""The package of the default part, for each kind whose default the core does not have."""


def package_not_found(error: BaseException) -> str | None:
    """Return the czsl package that a failed import did not find, or None for any other error."""
    if not isinstance(error, ModuleNotFoundError) or error.name is None:
        return None
    is_whole_package = "." not in error.name
    if is_whole_package and error.name.startswith("czsl_"):
        return error.name
    return None
