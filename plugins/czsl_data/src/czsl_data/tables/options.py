"""A shop's options, such as Color and Size. They are read by name, wherever a product has them."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from czsl_core import UserError, utils
from czsl_data.tables.columns import Columns
from czsl_data.tables.headers import USUAL_ATTRIBUTES, NoHeader, name_key
from czsl_data.tables.layouts import OPTION_NAME, OPTION_VALUE, Titles, places_of
from czsl_data.tables.products import Product
from czsl_data.tables.values import key_values

logger = logging.getLogger(__name__)

_STORED = "option:"
"""In a dataset's titles, what comes before a role to give the name of its option."""
_SIZE = re.compile("size|length|width|größe|grösse|groesse|taille|pointure|talla|tamaño|tamanho")
_COLOUR = re.compile(r"\b(?:colou?rs?|farben?|couleurs?|colores|cor|cores)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    value: str
    place: int
    """The column that holds the value."""
    is_named_here: bool = True
    """False if only its product's row names it."""


Options = dict[str, Option]
"""A row's options, by their `option_key`."""


def option_key(name: str) -> str:
    return name_key(name).replace("colour", "color")


def is_size(key: str) -> bool:
    """Return whether an option is a size, which a photo does not show."""
    return bool(_SIZE.search(key))


def is_colour(title: str) -> bool:
    return bool(_COLOUR.search(title.replace("_", " ")))


def option_titles(names: Mapping[str, str]) -> dict[str, str]:
    """Return what a dataset's titles are to keep of the options' `names`, which are by role."""
    return {_STORED + role: name for role, name in names.items()}


def option_names(titles: Mapping[str, str]) -> dict[str, str]:
    """Return by role the names of the options that a dataset with these titles was read from."""
    return {
        key.removeprefix(_STORED): name for key, name in titles.items() if key.startswith(_STORED)
    }


def options_of(columns: Columns, products: Sequence[Product]) -> list[Options]:
    """Return each row's options. A variant that names none has its product's names."""
    slots = _slots(columns.header)
    packed = places_of(columns.header, columns.layout.packed_options)
    found: list[Options] = [{} for _ in columns.rows]
    for product in products:
        for row in product.rows:
            named_by = row if product.own_row is None else product.own_row
            options = []
            for name_at, value_at in slots:
                name_here = columns.text(row, name_at)
                name = name_here or columns.text(named_by, name_at)
                options.append(Option(name, columns.text(row, value_at), value_at, bool(name_here)))
            for place in packed:
                pairs = key_values(columns.text(row, place)).items()
                options += [Option(name, value, place) for name, value in pairs]
            for option in options:
                key = option_key(option.name)
                # Shopify gives a product without options this one.
                is_real = option.value != "Default Title" and (key or option.value)
                if is_real and (option.value or key not in found[row]):
                    found[row][key] = option
    return found


def _slots(header: Sequence[str]) -> list[tuple[int, int]]:
    """Return the places of each numbered option's name and value."""

    def by_number(titles: Titles) -> dict[str, int]:
        return {re.sub(r"\D", "", header[place]): place for place in places_of(header, titles)}

    names = by_number(OPTION_NAME)
    values = by_number(OPTION_VALUE)
    return [(place, values[number]) for number, place in names.items() if number in values]


def chosen_options(
    columns: Columns,
    options: Sequence[Options],
    optional: Sequence[str],
    earlier: Mapping[str, str],
) -> dict[str, str | None]:
    """Return the name of the option that each role is read from, or None if the table has none.

    Args:
        columns: The table. Roles that have an ordinary column are not returned.
        options: Each row's options.
        optional: The kinds of role that the table may lack.
        earlier: By role, the option that a run read. A column such as "Option1 Value" means it.
    """
    names: dict[str, str] = {}
    for own in options:
        for key, option in own.items():
            names.setdefault(key, option.name)
    names.pop("", None)
    numbered = {value_at for _, value_at in _slots(columns.header)}
    chosen: dict[str, str | None] = {}
    for role in columns.roles("attribute", "object"):
        place = columns.places[role]
        if place.option is not None:
            chosen[role] = _named(columns, place.option, names, role.partition(":")[0] in optional)
        elif place.index in numbered and not place.fields:
            known = names.get(option_key(earlier.get(role, "")))
            name = known or _at_place(columns.titles[role], place.index, options, names)
            if name:
                chosen[role] = name
            elif not any(option.place == place.index for own in options for option in own.values()):
                chosen[role] = None
    return chosen


def _named(columns: Columns, name: str, names: Mapping[str, str], optional: bool) -> str | None:
    """Return the option that is called `name` or, if that is "", as attributes usually are."""
    wanted = [option_key(name)] if name else USUAL_ATTRIBUTES
    found = [names[key] for key in wanted if key in names]
    if len(found) > 1:
        either = " or ".join(f"'{each}'" for each in found)
        raise UserError(
            f"{columns.path}: the attribute could be the option {either}. Choose with "
            "--attribute-column."
        )
    if found or optional:
        return next(iter(found), None)
    known = f"Its options are: {utils.listed(names.values()) or 'none'}."
    if not name:
        raise NoHeader(
            f"{columns.path} has no column for the attribute. {known} Name a column or an option "
            "with --attribute-column."
        )
    hint = utils.did_you_mean(name, [*filter(None, columns.header), *names.values()])
    raise NoHeader(f"{columns.path} has no column '{name}', and no such option. {known} {hint}")


def _at_place(
    title: str, place: int, options: Sequence[Options], names: Mapping[str, str]
) -> str | None:
    """Return the option that a numbered column means: its commonest, with sizes last."""
    held = [
        (key, option.value)
        for row_options in options
        for key, option in row_options.items()
        if key and option.place == place
    ]
    counts = Counter(key for key, value in held if value)
    if not counts:  # A table that is to be filled may have no value yet.
        counts = Counter(key for key, _ in held)
    if not counts:
        return None
    key = max(counts, key=lambda key: (not is_size(key), counts[key]))
    if len(counts) > 1:
        share = "most" if counts[key] == max(counts.values()) else "some"
        others = utils.listed(f"'{other}'" for other in counts if other != key)
        logger.warning(
            f"'{title}' is '{key}' for {share} products, and {others} for others. '{key}' is read, "
            "wherever a product has it. To choose an option, give its name as the column."
        )
    elif is_size(key):
        logger.warning(
            f"'{title}' is the option '{names[key]}', which photos do not show. To choose an "
            f"option, give its name as the column. There are: {utils.listed(names.values())}."
        )
    return names[key]
