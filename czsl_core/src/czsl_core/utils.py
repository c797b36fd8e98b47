"""Helpers for plugins: error messages, progress, text and files, handled as czsl handles them."""

from czsl_core.common.errors import did_you_mean as did_you_mean
from czsl_core.common.errors import first_line as first_line
from czsl_core.common.errors import listed as listed
from czsl_core.common.files import atomic as atomic
from czsl_core.common.files import cache_folder as cache_folder
from czsl_core.common.files import read_text as read_text
from czsl_core.common.files import real_path as real_path
from czsl_core.common.files import refuse_undecodable as refuse_undecodable
from czsl_core.common.files import write_bytes as write_bytes
from czsl_core.common.files import write_json as write_json
from czsl_core.common.files import write_text as write_text
from czsl_core.common.locks import locked as locked
from czsl_core.common.locks import locked_folder as locked_folder
from czsl_core.common.names import LabelIds as LabelIds
from czsl_core.common.names import in_column as in_column
from czsl_core.common.names import label_key as label_key
from czsl_core.common.names import plain_file_name as plain_file_name
from czsl_core.common.names import printable as printable
from czsl_core.common.names import visible as visible
from czsl_core.common.new_folder import new_folder as new_folder
from czsl_core.common.options import flatten as flatten
from czsl_core.common.options import nest as nest
from czsl_core.common.options import validated as validated
from czsl_core.common.peft_adapters import merging_advice as merging_advice
from czsl_core.common.peft_adapters import refuse_adapter as refuse_adapter
from czsl_core.common.pickled_checkpoints import plain_data_skipped as plain_data_skipped
from czsl_core.common.progress import progress_bar as progress_bar
from czsl_core.common.progress import restored_reporting as restored_reporting
from czsl_core.common.shell import shell_words as shell_words
from czsl_core.common.spreadsheet import csv_text as csv_text
from czsl_core.common.spreadsheet import without_formula as without_formula
from czsl_core.common.targets import atomic_target as atomic_target
from czsl_core.common.targets import check_target as check_target
from czsl_core.common.targets import check_writable as check_writable
from czsl_core.common.targets import write_target as write_target
from czsl_core.data.photos import as_rgb as as_rgb
from czsl_core.data.photos import decode_photo as decode_photo
from czsl_core.data.photos import digest_of as digest_of
from czsl_core.data.photos import open_photo as open_photo
from czsl_core.data.photos import photo_source as photo_source
from czsl_core.data.photos import without_pillows_warnings as without_pillows_warnings
from czsl_core.data.rendering import photo_formats as photo_formats
from czsl_core.features.prefetch import prefetch as prefetch
from czsl_core.settings.layers import data_path as data_path

__all__ = [name for name in dir() if not name.startswith("_")]
