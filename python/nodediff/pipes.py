"""The two pipes of the process protocol. It needs no other package, so it can say that one is missing."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO


@contextmanager
def open_pipes() -> Iterator[tuple[TextIO, TextIO]]:
    """The requests and the replies."""
    try:
        requests, replies = Path(os.environ["NODEDIFF_REQUESTS"]), Path(os.environ["NODEDIFF_REPLIES"])
    except KeyError:
        sys.exit("this is an adapter for nodediff to start: nodediff check MODEL -c 'process:cmd=COMMAND'")
    with requests.open(encoding="utf-8") as reader, replies.open("w", encoding="utf-8") as writer:
        yield reader, writer


def scratch_folder() -> Path:
    """Where the pipes lie. It is removed in the end, even after a crash."""
    return Path(os.environ["NODEDIFF_REQUESTS"]).parent


def say(replies: TextIO, message: Mapping[str, Any]) -> None:
    print(json.dumps(message), file=replies, flush=True)
