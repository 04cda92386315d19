"""`labctl label`."""

import os
from argparse import ArgumentParser, Namespace

from instruments.core.errors import Refused
from labctl.catalogue.labelling import relabel
from labctl.storage.layout import to_json
from labctl.terminal import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="+",
        metavar="RUNS NAME=VALUE",
        help='files or folders, and labels such as sample=W3 or area="25 um2". NAME= removes one',
    )
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="change only the runs that meet this condition, as in `labctl find`",
    )
    parser.add_argument(
        "--keep-results",
        action="store_true",
        help="keep the results of your own script's run, if none depends on these labels",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    places, labels = [], dict[str, str]()
    for word in arguments.words:
        name, sign, text = word.partition("=")
        if not sign or os.path.lexists(word):
            places.append(word)
        elif labels.setdefault(name.strip().replace("-", "_"), text) != text:
            raise Refused(f"{name} is given twice. To choose runs, write --where {name}=...")
    done = relabel([places, arguments.where], labels, arguments.keep_results)
    if arguments.json:
        rows = [
            {"file": str(each.path), "earlier": each.earlier, "later": each.later}
            | {"changed_results": each.results}
            for each in done
        ]
        print(to_json({"runs": rows}))
        return
    for each in done:
        changes = [
            f"{name} {each.earlier[name] or '(none)'} -> {text or '(none)'}"
            for name, text in each.later.items()
        ]
        changes += [f"{len(each.results)} results changed with it"] * bool(each.results)
        print(printable(f"{each.path}: {', '.join(changes) or 'already has these labels'}"))
