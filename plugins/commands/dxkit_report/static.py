"""Pages that look like the report, with no script and nothing to fetch."""

from typing import Any

import jinja2

from dxkit_report.page import stylesheet


def static_page(package: str, template: str, /, **values: Any) -> str:
    """Render a package's Jinja template, with every value escaped.

    The template extends `static.html`, and fills its blocks `title`, `style` and `body`.
    """
    loaders = [jinja2.PackageLoader(one, ".") for one in (package, "dxkit_report")]
    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    pages.tests["a"] = isinstance
    return pages.get_template(template).render(stylesheet=stylesheet(), **values)
