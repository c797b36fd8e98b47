"""The site's settings. From the repository's root: sphinx-build -W -c docs/site . site"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "czsl"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "api_directive",
    "plain_pages",
]

# The source is the whole repository, so that a relative link means the same here as on GitHub.
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "plugins/czsl_example/README.md"]
exclude_patterns = [".*", "runs", "site"]  # Large folders that need not be searched.
myst_heading_anchors = 4
highlight_language = "text"

smartquotes = False
autodoc_inherit_docstrings = False
napoleon_numpy_docstring = False
napoleon_use_rtype = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "czsl"
html_show_copyright = False
html_copy_source = False
html_extra_path = ["index.html"]
