"""What a report holds, whether it becomes a page or a folder of figures."""

from labctl.analysis.figures import missing_plugin
from labctl.catalogue.selecting import Runs, find
from labctl.comparing.members import distinct, members_by_test, named
from labctl.reports.findings import GroupFinding

MOST_DRAWN = 12  # beyond this many runs, a run that is compared gets no figures of its own

_TELLING_ALONE = ("iv", "endurance")  # one run has cycles to take statistics of


class Contents:
    def __init__(self, runs: Runs) -> None:
        found = find([runs]).required("report on")
        self.runs, self.left_out = named(found), list(found.left_out)
        self.findings: list[GroupFinding] = []
        tests = members_by_test(found, self.left_out)
        for test, members in sorted(tests.items(), key=lambda each: -len(each[1])):
            is_worth_it = len(members) > 1 or test in _TELLING_ALONE
            if is_worth_it and (kept := distinct(members, self.left_out)):
                self.findings.append(GroupFinding(kept))
                self.left_out += self.findings[-1].left_out
        notes = (missing_plugin(each.procedure, each.results) for each in found)
        self.notes = list(dict.fromkeys(filter(None, notes)))

    @property
    def alone(self) -> set[str]:
        """The names of the runs that no figure compares with others, and so need their own."""
        compared = {
            member.name
            for each in self.findings
            if len(each.members) > (1 if each.exhibits else MOST_DRAWN)
            for member in each.members
        }
        passed_over = {name for name, _ in self.left_out} if compared else set()
        return {name for name, _ in self.runs} - compared - passed_over
