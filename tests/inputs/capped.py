"""Runs `muster` once for each line of JSON on standard input, with its memory and CPU time capped.

Each run is a fork, so the imports are paid for once.
"""

import gc
import importlib
import json
import os
import resource
import sys
import tempfile

from muster.cli import main

MOST_BYTES = 1536 << 20
MOST_CPU_SECONDS = 60
LOADED_ON_RUNNING = (
    *("muster.simulator.replay.report", "muster.simulator.replay.forecast"),
    *("muster.simulator.replay.tables", "muster.answers.opening", "muster.migration.report"),
    *("anyio._backends._asyncio", "uvloop"),
)


def run(arguments, endless):
    """`endless` is written to its standard input over and over."""
    source, sink = os.pipe()
    with tempfile.TemporaryFile() as said:
        if not (child := os.fork()):
            os.close(sink)
            for old, new in ((source, 0), (said.fileno(), 1), (said.fileno(), 2)):
                os.dup2(old, new)
            resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
            resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
            sys.argv = ["muster", *arguments]
            main()
        os.close(source)
        try:
            block = endless.encode() * ((1 << 20) // (len(endless) or 1))
            while block:
                os.write(sink, block)
        except BrokenPipeError:
            pass
        os.close(sink)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        said.seek(0)
        return status, said.read(4096).decode(errors="replace")


if __name__ == "__main__":
    for module in LOADED_ON_RUNNING:
        importlib.import_module(module)
    # Or each fork would copy the memory that it shares, by looking for garbage in it.
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(run(*json.loads(line))), flush=True)
