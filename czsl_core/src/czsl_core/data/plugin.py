"""The data formats that the core registers."""

from czsl_core.hooks import Registration

FORMATS: list[Registration] = []
