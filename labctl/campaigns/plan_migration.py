"""Turns a plan that was written for an earlier release into today's."""

from instruments.profile import Profile
from labctl.campaigns.plan_file import Job
from labctl.storage.reader import Run


def current_jobs(
    jobs: list[Job], profile: Profile, stored: Run | None
) -> tuple[list[Job], list[str]]:
    """The jobs in today's names, and a sentence for the user about each change.

    `stored` is the campaign's first file, when the plan is being resumed.
    """
    return jobs, []
