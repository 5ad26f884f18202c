"""The two ends of `via=COMMAND`, which carry the process protocol and its files over one pair of streams.

`near` runs beside nodediff, and `far` beside the executor. Both need only the standard library.

A frame is a line of JSON, followed by `size` bytes. Its `do` is one of:

    open    The file `path` starts. The frames that follow fill it
    write   The bytes. With `keep`, the far side also stores them under that key
    copy    The bytes that are stored under `key`
    drop    Forget those
    start   Start the executor with `command`, or start it again. Its greeting is the answer
    clear   Remove the folder `path`
    ask     The bytes are a request, to be answered within `seconds`
    answer  The bytes are the executor's line, and `printed` its output meanwhile. Its files came before
    beat    The far side is alive, so that a slow executor can be told from a dead link
"""
