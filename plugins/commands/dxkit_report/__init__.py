"""One HTML file that shows a run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dxkit
from dxkit import tools

if TYPE_CHECKING:
    from dxkit_report.display import Display
    from dxkit_report.page import report, stylesheet
    from dxkit_report.previews import Preview
    from dxkit_report.static import static_page
else:
    __getattr__ = tools.imported_on_use(
        __name__,
        {
            ".page": ["report", "stylesheet"],
            ".static": ["static_page"],
            ".previews": ["Preview"],
            ".display": ["Display"],
        },
    )

__all__ = ["Display", "Preview", "report", "static_page", "stylesheet"]


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "report",
        "dxkit_report.command:report",
        "Write an HTML page that shows the findings.",
        next_step="see the findings in a browser",
        group="findings",
        views={"report.html": rb"<!doctype html>.*?<title>dxkit report</title>"},
    )
