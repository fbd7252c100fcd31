"""The command line of every rule: `STAGE OUTPUT --log LOG`."""

import argparse
import sys
import traceback
from pathlib import Path

from rlbench.errors import UsageError, in_words
from rlbench.model.codes import Stage
from rlbench.pipeline.signals import end_with_snakemake, supervise
from rlbench.report.notes import show_notes
from rlbench.stages import STAGES, run_stage
from rlbench.store.records import DamagedRecordError


def _regenerate(folder: Path, template: str) -> int:
    """`folder` is one report, or holds several."""
    from rlbench.publishing.regenerate import regenerate

    inside = sorted(path.parent for path in folder.glob("[!.]*/manifest.json"))
    folders = inside if inside and not (folder / "manifest.json").exists() else [folder]
    return max(regenerate(each, Path(template) if template else None) for each in folders)


def main(arguments: list[str]) -> int:
    """Run one stage as a Snakemake job, and return its exit status."""
    parser = argparse.ArgumentParser()
    parser.add_argument("stage", choices=[*STAGES, "regenerate"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--template", default="")
    options = parser.parse_args(arguments)
    show_notes()
    supervise()
    end_with_snakemake()
    try:
        if options.stage == "regenerate":
            return _regenerate(options.path, options.template)
        return run_stage(Stage(options.stage), options.path)
    except (OSError, DamagedRecordError, UsageError) as error:
        if isinstance(error, OSError) and error.errno and not error.filename:
            error.filename = str(options.path.parent)  # a failed write() names no file
        print(f"rlbench: {options.stage} stopped: {in_words(error)}", file=sys.stderr)
        return 1
    except Exception:
        options.log.write_text(traceback.format_exc())
        raise
