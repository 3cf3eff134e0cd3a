"""One pass over the seeds for each constraint; under `until_coverage`, round after round."""

from dxkit.protocols.ledger import Ending, Ledger
from dxkit.runner.campaign import Campaign
from dxkit.runner.search import SearchPass


def run_passes(campaign: Campaign, ledger: Ledger) -> Ending:
    """Carry on from `campaign.progress`, and say why the run ended."""
    plan, progress = campaign.plan, campaign.progress
    constraints = list(plan.constraints)
    campaign.start_clock()
    while not (ending := campaign.stopped()):
        rounds, place = divmod(progress.pass_number, len(constraints))
        if rounds and plan.until_coverage is None:
            return "finished"
        if place == 0 and progress.round_number == rounds - 1:
            coverage = campaign.coverage.values()
            if coverage == progress.coverage_at_round_start:
                return "plateau"
            progress.round_number, progress.coverage_at_round_start = rounds, coverage
        search = SearchPass(campaign, ledger, constraints[place])
        plan.strategy.run(search)
        if search.complete:
            progress.pass_number += 1
        elif not campaign.stopped():
            return "abandoned"
    return ending
