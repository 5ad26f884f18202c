"""The `nodediff` command of the wheel."""

import os
import signal
import sys

from nodediff.program import own_program, program_environment


def main() -> None:
    # Not find_program: $NODEDIFF and PATH may lead back to this very script.
    program = own_program()
    if program is None:
        print("nodediff: this copy of the Python package lacks the program; install the wheel", file=sys.stderr)
        sys.exit(2)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [str(program), *sys.argv[1:]], program_environment())


if __name__ == "__main__":
    main()
