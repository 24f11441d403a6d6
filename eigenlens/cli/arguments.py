"""The commands' arguments and their help."""

from argparse import ArgumentParser
from pathlib import Path

from eigenlens import __version__

LIGHTNING = {
    "fit": "train, resuming if the run was interrupted, then evaluate",
    "validate": "evaluate on the val split",
    "test": "evaluate on the held-out split; without --ckpt_path, the untrained model",
    "predict": "write the top results of each test query, or CIRR's submission files",
}
"""Their arguments follow from the classes in the config, so they are parsed later."""


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="eigenlens",
        description="Train multimodal retrieval models on imperfect data.",
        epilog="Start with: eigenlens fit TABLE, or eigenlens fit --config experiments/scenes_rankvr.yaml",
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, summary in LIGHTNING.items():
        commands.add_parser(name, help=summary)

    def writing(name: str, summary: str, epilog: str | None = None) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, epilog=epilog, allow_abbrev=False)
        command.add_argument(
            "--overwrite", action="store_true", help="replace files that are not ours, or were edited"
        )
        return command

    def with_model(name: str, summary: str) -> ArgumentParser:
        command = writing(
            name, summary, "It also takes --model.backbone.name or --data.root for files that have moved."
        )
        command.add_argument("--trainer.precision", dest="precision", help="32, bf16 or 16")
        command.add_argument("--trainer.accelerator", dest="device", help="such as cpu or cuda")
        command.add_argument(
            "--trust_checkpoint",
            dest="trust",
            action="store_true",
            help="run outside code that the model names",
        )
        return command

    table = writing(
        "table",
        "run a grid of experiments and write the table",
        "Any other argument, such as --trainer.max_epochs 5, goes to every run.",
    )
    table.add_argument("spec", help="a table spec, such as experiments/tables/scenes.yaml")
    table.add_argument("--data", type=Path, default=Path("data"), help="the folder that holds the datasets")
    table.add_argument("--out", type=Path, help="where to write (default: runs/tables/SPEC)")
    table.add_argument("--jobs", type=int, help="how many runs at once")
    table.add_argument("--seeds", type=int, nargs="+", help="instead of the spec's seeds")

    compare = writing("compare", "set runs side by side, with intervals and the queries that moved most")
    compare.add_argument("runs", nargs="+", metavar="RUN", help="run folders; the first is the baseline")
    compare.add_argument("--out", default="runs/compare.html", help="the page (default: %(default)s)")

    writing("scenes", "write the built-in dataset").add_argument(
        "folder", type=Path, help="a new or empty folder"
    )

    audit = with_model("audit", "say which rows are likely to be wrong and how many are, and clean a table")
    audit.add_argument("table", metavar="TABLE|RUN", help="a table, a folder of them, or a run's folder")
    audit.add_argument("--out", metavar="DIR", help="where to write (default: the run's, or one in runs)")
    audit.add_argument("--backbone", help="another one to judge by")
    audit.add_argument("-c", "--config", action="append", default=[], help="an experiment, as for fit")
    audit.add_argument(
        "--drop_above", type=float, metavar="P", help="write a copy without the training rows above this"
    )
    audit.epilog = "It takes fit's --data flags, such as --data.columns.text NAME and --data.review FILE."

    index = with_model("index", "embed the pictures of a folder or a table, or what changed in it")
    index.add_argument(
        "run", metavar="RUN", help="a run folder, a checkpoint, a saved model or a backbone's name"
    )
    index.add_argument("images", metavar="IMAGES|TABLE", help="a folder, or a table whose columns are kept")
    index.add_argument("--untrained", action="store_true", help="the run's model as it was before training")
    index.add_argument("--out", required=True, metavar="INDEX", help="the index's folder")
    index.add_argument("--text", help="for an MMEB model, the instruction that goes with each picture")
    index.add_argument("--skip_unreadable", action="store_true", help="leave out broken pictures")
    index.add_argument("--approximate", action="store_true", help="for fast searches of 100,000 or more")
    index.add_argument("--int8", action="store_true", help="encode faster on a CPU, nearly as accurately")
    index.epilog = "A table takes --data.columns.image NAME, --data.images DIR and --data.encoding NAME."

    for command in (audit, index):
        command.add_argument(
            "--trainer.devices", dest="devices", type=int, help="how many (default: every GPU)"
        )

    search = with_model("search", "find the best pictures in an index")
    search.add_argument("index", metavar="INDEX")
    search.add_argument("--image", metavar="FILE")
    search.add_argument("--text")
    search.add_argument("--sketch", metavar="FILE")
    search.add_argument("--top", type=int, default=10, help="how many results (default: 10)")
    search.add_argument("--where", action="append", help="such as brand=acme, title~boot or 'price<50'")
    search.add_argument("--exact", action="store_true", help="score all of an approximate index")
    search.add_argument("--json", action="store_true", help="print a list of {path, score}")
    search.add_argument("--html", metavar="FILE", help="also write a page with the pictures")
    search.add_argument("--run", metavar="RUN", help="for an index of 0.1.0, where its run is now")
    search.add_argument("--images", metavar="DIR", help="where the pictures are now, if they have moved")

    serve = with_model("serve", "search an index, or review an audit's rows, in a browser")
    serve.add_argument("folders", nargs="+", metavar="INDEX|AUDIT", help="two indexes are shown side by side")
    serve.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    serve.add_argument("--host", default="127.0.0.1", help="any but the loopback address needs a token")
    serve.add_argument("--token", help="what visitors must know (default: $EIGENLENS_TOKEN)")
    serve.add_argument("--name", action="append", default=[], help="a further host name that they may use")
    serve.add_argument("--images", metavar="DIR", help="where the pictures are now, if they have moved")

    export = with_model("export", "write an index's embeddings, or a run's weights, for other tools")
    export.add_argument("source", type=Path, metavar="INDEX|RUN")
    export.add_argument(
        "--out", required=True, help="for an index a .npy or .parquet file; for a run a folder"
    )
    export.add_argument(
        "--format",
        choices=["open_clip", "transformers", "peft", "onnx"],
        help="by default the backbone's own",
    )
    export.add_argument("--int8", action="store_true", help="for ONNX: smaller and faster, but less exact")

    cache = commands.add_parser("cache", help="show what the cache holds, or prune it", allow_abbrev=False)
    cache.add_argument("--prune", action="store_true", help="delete what is idle. Running jobs keep theirs")
    cache.add_argument("--days", type=float, default=30, help="idle for this long (default: %(default)s)")
    return top
