"""The command line of models/fetch."""

import argparse
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path

from .catalog import GROUPS, RECIPES
from .store import Store


def main() -> int:
    known = f"Groups: {', '.join(GROUPS)}. Models: {', '.join(RECIPES)}."
    parser = argparse.ArgumentParser("models/fetch", description="Make models and print their paths.", epilog=known)
    parser.add_argument("names", nargs="+", metavar="NAME", help="a model or a group")
    parser.add_argument("--into", type=Path, required=True, metavar="DIR", help="the folder (default: in the cache)")
    arguments = parser.parse_args()

    names = dict.fromkeys(name for given in arguments.names for name in GROUPS.get(given, [given]))
    if unknown := [name for name in names if name not in RECIPES]:
        parser.error(f"no model is named {', '.join(unknown)}. {known}")

    store = Store(arguments.into.resolve(), RECIPES)
    failed = []
    for name in names:
        try:
            with redirect_stdout(sys.stderr):
                path = store.get(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        else:
            print(path, flush=True)
    if failed:
        print(f"fetch: could not make {', '.join(failed)}; the causes are above", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
