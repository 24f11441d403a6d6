"""Dispatch. Each command imports its workflow only when it runs, so that the help is instant."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from eigenlens import __version__
from eigenlens.core.errors import InputError

LIGHTNING = {
    "fit": "train, resuming if the run was interrupted, then evaluate",
    "validate": "evaluate on the val split",
    "test": "evaluate on the held-out split; without --ckpt_path, the untrained model",
    "predict": "write the top results of each test query, or CIRR's submission files",
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments and arguments[0] in LIGHTNING:
            _lightning(arguments)
            return
        parser = _parser()
        options, extra = parser.parse_known_args(arguments)
        if extra and options.run is not _table:
            parser.error(f"unrecognized arguments: {' '.join(extra)}")
        options.extra = extra
        options.run(options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="eigenlens",
        description="Train multimodal retrieval models on imperfect data.",
        epilog="Start with: eigenlens fit --config experiments/scenes_rankvr.yaml",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in LIGHTNING.items():
        commands.add_parser(name, help=summary)

    table = commands.add_parser(
        "table",
        help="run a grid of experiments and write the table",
        epilog="Any other argument, such as --trainer.max_epochs 5, goes to every run.",
        allow_abbrev=False,
    )
    table.add_argument("spec", help="a table spec, such as experiments/tables/scenes.yaml")
    table.add_argument("--data", type=Path, default=Path("data"), help="the folder that holds the datasets")
    table.add_argument("--out", type=Path, help="where to write (default: runs/tables/SPEC)")
    table.add_argument("--jobs", type=int, help="how many runs at once")
    table.add_argument("--seeds", type=int, nargs="+", help="instead of the spec's seeds")
    table.set_defaults(run=_table)

    scenes = commands.add_parser("scenes", help="write the built-in dataset")
    scenes.add_argument("folder", type=Path, help="a new or empty folder")
    scenes.set_defaults(run=_scenes)

    audit = commands.add_parser("audit", help="rank a run's training rows by how likely they are wrong")
    audit.add_argument("folder", type=Path, metavar="RUN", help="a run folder")
    audit.add_argument("--data.root", dest="root", help="where the data is now, if it has moved")
    audit.add_argument("--trust_checkpoint", action="store_true", help="import classes that the run names")
    audit.set_defaults(run=_audit)
    return parser


def _lightning(arguments: list[str]) -> None:
    from eigenlens.workflows.command import Command

    command = Command(arguments)
    if command.finished:
        print("This run has already finished. To train it again, delete its folder.")
    written = command.execute()
    if not command.leads:
        return
    if command.name == "predict":
        print("\n".join(f"Wrote {path}" for path in written))
        return
    for name, value in command.folder.results().get("metrics", {}).items():
        print(f"{name:<28}{value:6.2f}")
    print(f"\nRun folder: {command.folder.path}")
    if figures := sorted(command.folder.path.glob("figures/*")):
        print(f"Figures: {', '.join(map(str, figures))}")


def _table(options: Namespace) -> None:
    from eigenlens.workflows.table import run_table

    folder = run_table(options.spec, options.data, options.out, options.jobs, options.seeds, options.extra)
    print(f"Wrote table.md, table.csv, table.tex, table.png and runs.csv in {folder}")


def _scenes(options: Namespace) -> None:
    from eigenlens.datamodules.scenes import write_scenes

    write_scenes(options.folder)
    print(f"Wrote Scenes to {options.folder}")


def _audit(options: Namespace) -> None:
    from eigenlens.workflows.audit import audit

    report = audit(options.folder, options.root, options.trust_checkpoint)
    if report.summary:
        print(report.summary)
    print(f"Wrote {options.folder / 'audit.csv'} and {options.folder / 'audit.html'}")
