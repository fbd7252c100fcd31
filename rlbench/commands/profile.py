"""`rlbench profile`: where the time of an env, a workload or a command goes."""

import sys
from collections.abc import Mapping, Sequence

from rlbench.commands.direct import measure, write_report
from rlbench.commands.one_off import config_from_words
from rlbench.locations import RESULTS
from rlbench.model.commands import COMMAND
from rlbench.model.keys import slug
from rlbench.pipeline.signals import supervise
from rlbench.report.files import all_derived_rows, profile_files
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_json
from rlbench.store.ownership import MOVE_THE_RESULTS, require_room


def profile(words: Sequence[str], flags: Mapping[str, str], as_json: bool) -> int:
    """Time it briefly, sample it, print the result and keep it in results/profiles/."""
    supervise()
    config = config_from_words(words, flags)
    (benchmark,) = config["benchmarks"]
    benchmark |= {"profile": True, "timing": {"processes": 1, **benchmark["timing"]}}
    folder = RESULTS / "profiles" / slug(flags.get(COMMAND, benchmark["name"]), 60)
    require_room(folder, MOVE_THE_RESULTS)
    results = measure({"name": "profile", **config}, "profile")
    overview, terminal, files = Overview(results), Terminal(), profile_files(results.cases)
    if files:
        write_report(results, folder)
    if as_json:
        print(to_json(all_derived_rows(results, terminal).get("functions", []), indent=1))
    elif files:
        print(terminal.profiles(overview, folder, files))
    print(terminal.what_went_wrong(overview), end="", file=sys.stderr)
    return results.exit_status or int(not files or bool(overview.without_profile))
