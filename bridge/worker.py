"""The subprocess that R lives in: ``python -m bridge.worker SCRATCH_FOLDER R_FILE...``.

It reads pickled calls on standard input and answers on standard output. All that R prints goes to standard error.
"""

import os
import pickle
import queue
import shutil
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from bridge.process import END_OF_CALL


def main(scratch: str, *sources: str) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[tuple[str, dict[str, Any]]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox, scratch), daemon=True).start()
    evaluate = _start_r(sources)
    while True:
        function, arguments = inbox.get()
        try:
            reply = True, evaluate(function, arguments)
        except Exception as error:
            reply = False, str(error).strip()
        print(f"\n{END_OF_CALL}", file=sys.stderr, flush=True)
        pickle.dump(reply, replies, protocol=pickle.HIGHEST_PROTOCOL)
        replies.flush()
        del reply, arguments


def _listen(requests: BinaryIO, inbox: queue.SimpleQueue, scratch: str) -> None:
    """The pipe closes however the parent ends, even by SIGKILL. R runs without the GIL, so this always sees it."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _start_r(sources: tuple[str, ...]) -> Callable[[str, dict[str, Any]], Any]:
    from rpy2 import rinterface as ri
    from rpy2.rinterface_lib import callbacks, embedded

    from bridge.values import from_r, to_r

    def write(s: str) -> None:
        sys.stderr.write(s)

    callbacks.consolewrite_print = callbacks.consolewrite_warnerror = write
    options: Any = ("pyvalid", "--quiet", "--no-save", "--no-restore")  # rpy2 annotates them as one string
    embedded.set_initoptions(options)
    ri.initr(interactive=False)  # An interactive R would ask a question for ever, with nobody to answer.
    for source in sources:
        ri.baseenv["sys.source"](to_r(source), ri.globalenv)
    ri.globalenv["prepare_session"]()

    def evaluate(function: str, arguments: dict[str, Any]) -> Any:
        outcome = from_r(ri.globalenv["answer_call"](to_r(function), to_r(arguments)))
        if "error" in outcome:
            raise RuntimeError(outcome["error"][0])
        return outcome["value"]

    return evaluate


if __name__ == "__main__":
    main(*sys.argv[1:])
