from .evidence import Evidence as Evidence
from .page import Page as Page
from .writing import Report as Report
from .writing import check_section as check_section
from .writing import write_report as write_report
