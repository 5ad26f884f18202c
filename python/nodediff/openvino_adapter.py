"""OpenVINO as an executor: nodediff check MODEL -c 'process:cmd=python -m nodediff.openvino_adapter'"""

import argparse

from nodediff.runtimes.__main__ import serve_runtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--precision", default="f32", choices=["f32", "bf16", "f16"], help="the precision hint")
    serve_runtime("openvino", vars(parser.parse_args()), "OpenVINO ")


if __name__ == "__main__":
    main()
