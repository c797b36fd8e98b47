"""The settings of a dataset, under the module's name in earlier releases."""

from czsl_core.parts.data_format import DataSettings as DataSettings
