"""Dispatch. Each command imports its workflow only when it runs, so that the help is instant."""

import gc
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from eigenlens import __version__
from eigenlens.core.errors import InputError

LIGHTNING = {
    "fit": "train, resuming if the run was interrupted, then evaluate",
    "validate": "evaluate on the val split",
    "test": "evaluate on the held-out split; without --ckpt_path, the untrained model",
    "predict": "write the top results of each test query, or CIRR's submission files",
}

_FLAGS = (
    "It also takes --model.backbone.name or --data.root for files that have moved, --trainer.precision, "
    "and --trust_checkpoint to import outside classes that the run names."
)


def console() -> None:
    """:func:`main` as a whole process. The collector need not keep visiting what the imports create."""
    gc.set_threshold(200_000, 20, 20)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments and arguments[0] in LIGHTNING:
            _lightning(arguments)
            return
        parser = _parser()
        options, extra = parser.parse_known_args(arguments)
        if extra and options.run is _scenes:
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

    def on_trained(name: str, summary: str, run: Callable[[Namespace], None]) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, epilog=_FLAGS, allow_abbrev=False)
        command.set_defaults(run=run)
        return command

    audit = on_trained("audit", "rank a run's training rows by how likely they are wrong", _audit)
    audit.add_argument("folder", type=Path, metavar="RUN", help="a run folder")

    index = on_trained("index", "embed a folder of pictures, or what changed in it", _index)
    index.add_argument("folder", metavar="RUN", help="a run folder, or a checkpoint")
    index.add_argument("images", metavar="IMAGES", help="a folder; its subfolders count too")
    index.add_argument("--out", required=True, metavar="INDEX", help="the index's folder")
    index.add_argument("--text", help="for an MMEB model, the instruction that goes with each picture")
    index.add_argument("--skip_unreadable", action="store_true", help="leave out broken pictures")

    search = on_trained("search", "find the best pictures in an index", _search)
    search.add_argument("index", metavar="INDEX")
    search.add_argument("--image", metavar="FILE")
    search.add_argument("--text")
    search.add_argument("--sketch", metavar="FILE")
    search.add_argument("--top", type=int, default=10, help="how many results (default: 10)")
    search.add_argument("--json", action="store_true", help="print a list of {path, score}")
    search.add_argument("--html", metavar="FILE", help="also write a page with the pictures")
    search.add_argument("--run", dest="folder", metavar="RUN", help="where the run is now, if it has moved")

    export = on_trained("export", "write an index's embeddings, or a run's weights, for other tools", _export)
    export.add_argument("source", type=Path, metavar="INDEX|RUN")
    export.add_argument(
        "--out", required=True, help="for an index a .npy or .parquet file; for a run a new folder"
    )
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
    results = command.folder.results()
    metrics = results.get("metrics", {})
    for name, value in metrics.items():
        print(f"{name:<{max(map(len, metrics))}}{value:8.2f}")
    for split in dict.fromkeys(name.partition("/")[0] for name in metrics):
        for caveat in ("sketches", "coverage"):
            if note := results.get("protocol", {}).get(split, {}).get(caveat):
                print(f"{split} {caveat}: {note}")
    print(f"\nRun folder: {command.folder.path}")
    for label, name in (("Figures", "figures"), ("Report", "report.html")):
        if (path := command.folder.path / name).exists():
            print(f"{label}: {path}")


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

    report = audit(options.folder, options.extra)
    if report.summary:
        print(report.summary)
    print(f"Wrote {options.folder / 'audit.csv'} and {options.folder / 'audit.html'}")


def _index(options: Namespace) -> None:
    from eigenlens.workflows import Index

    index = Index.build(
        options.folder, options.images, options.out, options.skip_unreadable, options.text, options.extra
    )
    print(f"{options.out} holds {len(index.paths):,} pictures, of which {index.encoded:,} were encoded now.")


def _search(options: Namespace) -> None:
    from eigenlens.workflows import Index

    index = Index.open(options.index, options.folder, options.extra)
    hits = index.search(options.image, options.text, options.sketch, options.top, options.html)
    if options.json:
        print(json.dumps([hit._asdict() for hit in hits], indent=2))
        return
    print("rank    score  path")
    for rank, hit in enumerate(hits, 1):
        print(f"{rank:>4}  {hit.score:7.4f}  {hit.path}")


def _export(options: Namespace) -> None:
    from eigenlens.workflows import export_embeddings, export_model
    from eigenlens.workflows.index import FILE

    if (options.source / FILE).exists():
        written = export_embeddings(options.source, options.out)
    else:
        written = export_model(options.source, options.out, options.extra)
    print("\n".join(f"Wrote {path}" for path in written))
