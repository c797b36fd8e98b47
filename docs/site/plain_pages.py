"""Lets pages be plain Markdown: the site's navigation and its links to folders follow from them."""

import re
from pathlib import Path

from sphinx.application import Sphinx

CONTENTS = ("docs/index", "docs/api")
"""The pages whose tables are the navigation. Each row that starts with a link is an entry."""


def add_navigation(_app: Sphinx, page: str, source: list[str]) -> None:
    if page not in CONTENTS:
        return
    for section in re.split(r"^(?=## )", source[0], flags=re.M):
        rows = re.findall(r"^\| \[([^\]]+)\]\(([^)#]+)\.md\)", section, re.M)
        if not rows:
            continue
        lines = ["```{toctree}", ":hidden:"]
        if section.startswith("## "):
            lines.append(f":caption: {section.splitlines()[0].removeprefix('## ')}")
        lines += ["", *(f"{title} <{target}>" for title, target in rows), "```"]
        # Under the page's title, so that the entries are not nested in its last section.
        title, _, rest = source[0].partition("\n## ")
        source[0] = title + "\n\n" + "\n".join(lines) + "\n\n## " + rest


def link_folders_to_readmes(app: Sphinx, page: str, source: list[str]) -> None:
    """GitHub shows a folder's README. A site has no page for a folder, so link to that."""
    here = Path(app.srcdir, page).parent

    def relink(match: re.Match[str]) -> str:
        if (here / match[1] / "README.md").is_file():
            return f"]({match[1].rstrip('/')}/README.md)"
        return match[0]

    source[0] = re.sub(r"\]\((\.\./[\w./-]+)\)", relink, source[0])


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("source-read", link_folders_to_readmes)
