from types import ModuleType

from czsl_report import Evidence as Evidence
from czsl_report import Page as Page
from czsl_report import write_report as write_report

MOVED: dict[tuple[str, str], str]

def install_advice(what: str, package: str) -> str: ...
def import_plugin(package: str, what: str) -> ModuleType: ...
