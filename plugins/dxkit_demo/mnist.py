"""The paper's three constraints, on the zoo's LeNets."""

from os import PathLike

import dxkit
from dxkit_demo.sheet import draw_sheet
from dxkit_zoo import DIGITS

PICTURE = "findings.png"
MODELS = ["zoo:lenet1", "zoo:lenet4", "zoo:lenet5"]
CONSTRAINTS = ["light:max=51", "occlusion:size=6", "blackout:size=2,count=6"]


def run_demo(
    out: str | PathLike[str], *, overwrite: bool = False, progress: bool = False
) -> dxkit.Run:
    """Search, and write `PICTURE` beside the run."""
    run = dxkit.run(
        MODELS,
        DIGITS,
        out=out,
        domain="image",
        constraints=CONSTRAINTS,
        overwrite=overwrite,
        progress=progress,
    )
    draw_sheet(run).save(run.path / PICTURE)
    return run
