"""Each command is a thin call of the Python names, which are imported late so that the help is instant."""

import gc
import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import eigenlens
from eigenlens import InputError, workflows
from eigenlens.cli.arguments import LIGHTNING, parser
from eigenlens.core.errors import extra
from eigenlens.workflows.flags import take_flags


def console() -> None:
    """:func:`main` as a whole process."""
    gc.set_threshold(200_000, 20, 20)  # the collector need not keep visiting what the imports create
    if (
        "OMP_WAIT_POLICY" not in os.environ
    ):  # on a busy machine, a thread that spins starves the one it awaits
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        main()
        sys.stdout.flush()
    except BrokenPipeError:  # its reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(1) from None


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for the user's own classes; last, so that it shadows nothing
    try:
        if arguments and arguments[0] in LIGHTNING:
            workflows.Job.from_arguments(arguments).execute()
        else:
            options, rest = parser().parse_known_args(arguments)
            options.extra = rest
            COMMANDS[options.command](options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def _loading(options: Namespace) -> dict[str, Any]:
    """The options of ``eigenlens.load`` among the flags."""
    changes, rest = take_flags(options.extra, "model")
    if rest := take_flags(rest, "data")[1]:
        raise InputError(f"Unknown arguments: {' '.join(rest)}. See `eigenlens {options.command} --help`.")
    return {
        "device": options.device,
        "precision": options.precision,
        "trust": options.trust,
        "changes": changes,
    }


def _table(options: Namespace) -> None:
    arguments = options.spec, options.data, options.out, options.jobs, options.seeds, options.extra
    folder = workflows.run_table(*arguments, overwrite=options.overwrite)
    print(f"Wrote table.md, .csv, .tex, .png, .pdf and runs.csv in {folder}")


def _refuse_extra(options: Namespace) -> None:
    if options.extra:
        raise InputError(f"Unknown arguments: {' '.join(options.extra)}.")


def _compare(options: Namespace) -> None:
    _refuse_extra(options)
    print(eigenlens.compare(*options.runs, out=options.out, overwrite=options.overwrite))
    print(f"\nWrote {options.out}")


def _scenes(options: Namespace) -> None:
    from eigenlens.datamodules.scenes import write_scenes

    _refuse_extra(options)
    write_scenes(options.folder, overwrite=options.overwrite)
    print(f"Wrote Scenes to {options.folder}")


def _audit(options: Namespace) -> None:
    named = {
        name: getattr(options, name)
        for name in ("out", "backbone", "config", "drop_above", "overwrite", "devices")
    }
    print(
        eigenlens.audit(
            options.table, data=take_flags(options.extra, "data")[0], **named, **_loading(options)
        )
    )


def _index(options: Namespace) -> None:
    data = take_flags(options.extra, "data")[0]
    names = "run", "images", "out", "skip_unreadable", "text", "overwrite", "devices", "approximate", "int8"
    named = {name: getattr(options, name) for name in names}
    named |= {"folder": data.pop("images", None), "encoding": data.pop("encoding", None)}
    if odd := [name for name in data if not name.startswith("columns.")]:
        raise InputError(f"index has no --data.{odd[0]}. See `eigenlens index --help`.")
    named["columns"] = {name.removeprefix("columns."): value for name, value in data.items()}
    index = eigenlens.Index.build(**named, **_loading(options), trained=not options.untrained)
    encoded, dropped, skipped = index.changes
    print(f"{options.out} holds {len(index.paths):,} pictures, of which {encoded:,} were encoded now.")
    if dropped:
        print(f"Dropped {dropped:,} that are no longer where they were indexed.")
    if skipped:
        print(f"Skipped {skipped:,} that cannot be read.")


def _search(options: Namespace) -> None:
    index = eigenlens.Index.open(options.index, options.run, options.images, **_loading(options))
    hits = index.search(
        options.image,
        options.text,
        options.sketch,
        options.top,
        options.html,
        options.overwrite,
        options.where,
        options.exact,
    )
    if options.json:
        print(json.dumps(index.records(hits), indent=2))
        return
    print("rank    score  path")
    for rank, hit in enumerate(hits, 1):
        print(f"{rank:>4}  {hit.score:7.4f}  {hit.path}")


def _serve(options: Namespace) -> None:
    with extra("app"):
        from eigenlens.app import serve

    place = {"host": options.host, "port": options.port, "token": options.token, "names": options.name}
    serve(*options.folders, **place, images=options.images, **_loading(options))


def _export(options: Namespace) -> None:
    if (options.source / "index.pt").exists():
        if options.format or options.int8:
            raise InputError(f"{options.source} is an index. For its model, name {options.source / 'model'}.")
        written = workflows.export_embeddings(options.source, options.out, options.overwrite)
    else:
        written = workflows.export_model(
            options.source, options.out, options.overwrite, options.format, options.int8, **_loading(options)
        )
    print("\n".join(f"Wrote {path}" for path in written))


def _cache(options: Namespace) -> None:
    from eigenlens.workflows.caches import as_text, survey_cache

    _refuse_extra(options)
    kept, pruned = survey_cache(options.days if options.prune else None)
    print(as_text(kept, pruned if options.prune else None))


COMMANDS = {
    "table": _table,
    "compare": _compare,
    "scenes": _scenes,
    "audit": _audit,
    "index": _index,
    "search": _search,
    "serve": _serve,
    "cache": _cache,
    "export": _export,
}
