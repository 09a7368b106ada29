"""MkDocs hook that lets one relative link work both on a git host and in the site.

SECURITY.md and CONTRIBUTING.md lie at the root of the repository, and enter the site through symbolic links in docs/.
Links from and to them are written for their real location, and are rewritten here for their location in the site.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page

_LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_page_markdown(markdown: str, page: Page, files: Files, **_: object) -> str:
    in_site = {Path(file.abs_src_path).resolve(): file.src_uri for file in files if file.abs_src_path}
    real_folder = Path(page.file.abs_src_path or "").resolve().parent
    site_folder = posixpath.dirname(page.file.src_uri) or "."

    def rewrite(link: re.Match[str]) -> str:
        target = in_site.get((real_folder / link[0]).resolve())
        # A link to anything else is left for MkDocs to report.
        return posixpath.relpath(target, site_folder) if target else link[0]

    return _LINK_TARGET.sub(rewrite, markdown)
