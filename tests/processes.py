"""The real command in other processes. They are forked from a server that has done the slow imports."""

import multiprocessing
import os
import socket
import sys
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["eigenlens.workflows.job", "open_clip", "peft", "sklearn.mixture", "tests.test_training"]
)


def _main(arguments, folder, environment, prepare, log):
    from eigenlens.cli import main

    os.chdir(folder)
    os.environ.update(environment)
    sys.stderr = Path(log).open("a", buffering=1)  # noqa: SIM115
    if "LOCAL_RANK" in environment:  # Lightning read the rank when the server imported it
        from lightning.pytorch.utilities import rank_zero_only

        rank_zero_only.rank = int(environment["RANK"])
    if prepare:
        prepare()
    main(arguments)


def start(arguments, prepare=None, **environment):
    """`prepare` runs first in the new process. Its errors go to `errors.log`."""
    environment = {"EIGENLENS_CACHE": os.environ["EIGENLENS_CACHE"]} | environment
    process = CONTEXT.Process(
        target=_main, args=([*map(str, arguments)], Path.cwd(), environment, prepare, "errors.log")
    )
    process.start()
    return process


def finish(*processes):
    """The exit codes."""
    for process in processes:
        process.join(120)
    codes = [process.exitcode for process in processes]
    for process in processes:
        process.kill()
    return codes


def succeed(*processes):
    assert finish(*processes) == [0] * len(processes), Path("errors.log").read_text()


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def start_ranks(arguments, nodes=1, prepare=None):
    """Two processes on loopback, with the environment that torchrun gives them."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    shared |= {"LOCAL_WORLD_SIZE": str(2 // nodes), "TORCHELASTIC_RUN_ID": "test"}
    arguments = [*arguments, "--trainer.devices", 2 // nodes, "--trainer.num_nodes", nodes]
    places = [(rank, *divmod(rank, 2 // nodes)) for rank in range(2)]
    return [
        start(arguments, prepare, **shared, RANK=str(rank), GROUP_RANK=str(node), LOCAL_RANK=str(local))
        for rank, node, local in places
    ]
