"""A test for the verdict and for each of its checks. What was not tested is skipped."""

from os import PathLike

from dxkit import tools
from dxkit_compare.results import Comparison


def write_junit(found: Comparison, path: str | PathLike[str]) -> None:
    why = " ".join([f"{found.verdict.upper()}:", *found.reasons, *found.advice])
    tests = {"verdict": "" if found.passed else why}
    for check in found.checks:
        # Too little evidence fails the job, so it must not show as green or as skipped.
        failure = f"Inconclusive: {check.detail}" if check.status != "failed" else check.detail
        failure *= check.status != "passed"
        tests[check.name] = " ".join(filter(None, [tests.get(check.name), failure]))
    skipped = {f"not tested: {one}": one for one in found.not_tested}
    suite = f"dxkit compare: {found.new} against {found.old}"
    tools.write_junit(path, suite, "dxkit.compare", tests, skipped)
