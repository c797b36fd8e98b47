"""What `czsl check` does with a report section."""

from collections.abc import Callable, Mapping
from typing import Any

from czsl_core import Entry, Run, Section
from czsl_core.testing import KindCheck
from czsl_report.writing import check_section


class SectionCheck(KindCheck):
    def check(
        self, entry: Entry, overrides: Mapping[str, Any], small_run: Callable[[], Run]
    ) -> str | None:
        section = entry.load()()
        if not isinstance(section, Section):
            return "Subclass czsl_core.Section."
        if check_section(section, small_run()) is not None:
            return "What `write` returns is not shown. Add it to `page`, as with `text`."
        return None
