"""`nodediff executors --operators` says what the registries hold."""

import onnx

from onnx_suite import TEXT
from support import run


def table():
    result = run("executors", "--operators")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_reference_lacks_only_image_decoding_and_text_processing():
    rows = [[cell.strip() for cell in line.split("|")] for line in table().splitlines()]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert standard - {row[1] for row in rows if row[2] == "yes"} == TEXT | {"ImageDecoder"}
