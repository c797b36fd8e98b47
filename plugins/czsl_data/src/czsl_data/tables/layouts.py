"""What is known of each shop's export: the titles of its columns, and what they hold."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

Titles = tuple[str, ...]
"""The titles that one column may have, the preferred one first. Any number stands for 1."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A shop's export. It ties variants to their product in one of three ways."""

    name: str
    marks: tuple[tuple[Titles, ...], ...]
    """A header has this layout if it has all the columns of any one of these sets."""
    product: Titles = ()
    """An id that all the rows of a product have."""
    parent: Titles = ()
    """On a variant's row, the `variant` id of its product's row, or "id:" and its `number`."""
    children: Titles = ()
    """On a product's row, its variants as `sku=A,color=Red|sku=B,color=Blue`."""
    variant: Titles = ()
    """The shop's own id of a variant."""
    number: Titles = ()
    one_row_per_variant: bool = False
    """Whether two rows are two variants even if they have one `variant` id."""
    photo: Titles = ()
    """A variant's own photo."""
    gallery: Titles = ()
    """A product's photos, one to a row, in an order that is not that of its variants. In such a
    layout, a product's first row is also its first variant's."""
    object: Titles = ()
    kind: Titles = ()
    """The column that says whether a product is simple or has variants."""
    packed_options: Titles = ()
    """A variant's options in one cell, as `color=Red,size=S`."""
    comma_lists: tuple[str, ...] = ()
    """The kinds of label that are listed with commas."""
    product_columns: str = ""
    """A pattern for the titles of the columns that only a product's own row may fill. So is the
    object, whatever its title. An option's value belongs on each variant's row."""
    names_options_once: bool = False
    """Whether only a product's own row names its options. Otherwise each variant's must."""
    lists_options: bool = False
    """Whether a product's own row lists the values that its variants may have."""
    scope: Titles = ()
    """If it has a value, the row only overrides another row's cells for one language or store."""


# WooCommerce translates its titles. These are English, German, French, Spanish and Portuguese.
OPTION_NAME = (
    *("Option1 Name", "Option Name 1", "Attribute 1 name", "Attribut 1 Name"),
    *("Nom de l'attribut 1", "Nombre del atributo 1", "Nome do atributo 1"),
)
OPTION_VALUE = (
    *("Option1 Value", "Option Value 1", "Attribute 1 value(s)", "Attribute 1 value"),
    *("Attribut 1 Wert(e)", "Valeur(s) de l'attribut 1", "Valor(es) del atributo 1"),
    "Valores do atributo 1",
)
_PARENT = ("Parent", "Übergeordnetes Produkt", "Superior", "Ascendente")
_TYPE = ("Type", "Typ", "Tipo")
_CATEGORIES = ("Categories", "Kategorien", "Categorías")
_IMAGES = ("Images", "Bilder", "Imágenes", "Imagens")
_HANDLE = ("Handle", "URL handle")
_VARIANT_IMAGE = ("Variant Image", "Variant image URL")
_SKU = ("SKU", "Variant SKU", "Seller SKU", "Item SKU", "Product SKU", "SKU ID", "SKU code")
_MAGENTO = ("store_view_code", "attribute_set_code", "additional_attributes", "base_image")

SHOPIFY = Layout(
    name="Shopify",
    marks=((_HANDLE, OPTION_NAME), (_HANDLE, _VARIANT_IMAGE)),
    product=_HANDLE,
    variant=_SKU,
    one_row_per_variant=True,
    photo=_VARIANT_IMAGE,
    gallery=("Image Src", "Product image URL"),
    product_columns=r"^(type|vendor|tags|product category)$|^google shopping|product\.metafields\.",
    names_options_once=True,
)

LAYOUTS = (
    SHOPIFY,
    Layout(
        name="WooCommerce",
        marks=(
            (_PARENT, OPTION_NAME),
            (_TYPE, _CATEGORIES, OPTION_NAME),
            (_TYPE, _PARENT, _IMAGES),
        ),
        parent=_PARENT,
        variant=("SKU", "Artikelnummer", "UGS"),
        number=("ID",),
        one_row_per_variant=True,
        photo=_IMAGES,
        object=_CATEGORIES,
        kind=_TYPE,
        comma_lists=("attribute", "object"),
        product_columns=f"^({'|'.join(_CATEGORIES)}|catégories|categorias|tags|brands)$",
        lists_options=True,
    ),
    Layout(
        name="Magento",
        marks=((("sku",), (*_MAGENTO, "configurable_variations")),),
        children=("configurable_variations",),
        variant=("sku",),
        photo=("base_image",),
        object=("categories",),
        kind=("product_type",),
        packed_options=("additional_attributes",),
        comma_lists=("object",),
        scope=("store_view_code",),
    ),
    Layout(
        name="Akeneo",
        marks=((("parent",), ("family",)),),
        product=("parent",),
        variant=("sku", "identifier", "uuid"),
    ),
    Layout(
        name="Google Merchant",
        marks=((("item_group_id",),),),
        product=("item_group_id",),
        variant=(*_SKU, "id"),
    ),
)

PLAIN = Layout(
    name="",
    marks=(),
    product=("Parent SKU", "Product ID", *_HANDLE, "Product handle"),
    variant=("Variant ID", *_SKU),
)
"""Any other table. Only the titles that can name nothing but a shop's own ids mean something."""

_KINDS = {"simple", "variable", "variation", "configurable"}
_RARER_KINDS = {"grouped", "external", "bundle", "virtual", "downloadable", "giftcard"}


def layout_of(header: Sequence[str]) -> Layout:
    for layout in LAYOUTS:
        if any(all(places_of(header, titles) for titles in mark) for mark in layout.marks):
            return layout
    return PLAIN


def places_of(header: Sequence[str], titles: Titles) -> list[int]:
    """Return the places of the columns that have one of the titles, in the titles' order."""
    keys = [_key(name[:200]) for name in header]
    wanted = dict.fromkeys(map(_key, titles))
    return [place for title in wanted for place, key in enumerate(keys) if key == title]


def are_product_kinds(cells: Sequence[object]) -> bool:
    """Return whether a column says how products are sold, and not what they are."""
    words = {word.strip() for cell in cells for word in str(cell).lower().split(",")}
    return bool(words & _KINDS) and words <= {"", *_KINDS, *_RARER_KINDS}


@lru_cache(4096)
def _key(title: str) -> str:
    """Return a title without its case, accents and punctuation, and with 1 for each number."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", title).casefold())
    return re.sub(r"\d+", "1", letters)
