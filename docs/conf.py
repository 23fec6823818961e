"""Sphinx's settings for `./run docs`. The source is the repository's root, so links are as in Markdown."""

from sphinx.application import Sphinx

from ctuq import __version__

project, release, root_doc = "ctuq", __version__, "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "results/reference/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]
html_theme, html_copy_source, html_show_copyright = "furo", False, False
myst_heading_anchors = 3
default_role, highlight_language = "literal", "text"
# These serve ctuq's own code. What the reference shows is a promise.
_INTERNAL = "again, hurried, in_pixels, mirrored, on_own_scale, padded, rays_a_bin, shadow_bins"
autodoc_default_options = {"members": True, "member-order": "bysource", "exclude-members": _INTERNAL}
autodoc_inherit_docstrings, autodoc_typehints = False, "none"
napoleon_use_ivar = True

_SIDEBAR = {
    "Start": ["Overview </README>", "tutorial"],
    "How to": ["how-to/*"],
    "Reference": ["reference/*"],
    "Results": ["/results/reference/README", "/CHANGELOG"],
}


def _navigation(_: Sphinx, name: str, source: list[str]) -> None:
    """Add what only the site needs, so that the pages stay plain Markdown."""
    if name == root_doc:
        for caption, pages in _SIDEBAR.items():
            lines = ["", "```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", "", *pages, "```", ""]
            source[0] += "\n".join(lines)
    elif name.startswith("results/") and not name.endswith("README"):  # a table, without a title
        source[0] = f"---\norphan: true\n---\n# {name.rpartition('/')[2]}.csv\n\n{source[0]}"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _navigation)
