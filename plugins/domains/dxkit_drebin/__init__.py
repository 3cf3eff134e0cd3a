"""Drebin's features of Android apps, for testing detectors. No app is read or made."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dxkit
from dxkit import tools

if TYPE_CHECKING:
    from dxkit_drebin.domain import Apps
else:
    __getattr__ = tools.imported_on_use(__name__, {".domain": ["Apps"]})

__all__ = ["Apps"]


@dxkit.hookimpl
def dxkit_domains() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "drebin", "dxkit_drebin.domain:Apps", "Android apps, as sets of Drebin's features."
    )


@dxkit.hookimpl
def dxkit_constraints() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "manifest", "dxkit_drebin.constraint:Manifest", "Add a few features to an app's manifest."
    )
