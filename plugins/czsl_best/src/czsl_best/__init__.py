"""The recommended recipes, and the `focus` encoder that they use.

The package offers no names to import. `czsl_core.get_part` gives its classes.
"""

__all__: list[str] = []
