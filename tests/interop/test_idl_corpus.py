"""Each type of omniORB's own IDL, and of this project's, gets the TypeCode that omniORB gives it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from type_codes import outline

ROOT = Path(__file__).parents[2]
CORPUS = Path(shutil.which("omniidl")).parents[1] / "share" / "idl" / "omniORB"
INCLUDES = [f"-I{folder}" for folder in (CORPUS, CORPUS / "COS", ROOT / "idl")]
# It runs apart from the tests, whose own stubs have the same repository ids.
MARSHAL_ALL = """
import json, runpy, sys, omniORB
from omniORB import CORBA
CORBA.ORB_init([])
found, register = {}, omniORB.registerType
def note(id, descriptor, type_code):
    found[id] = type_code
    register(id, descriptor, type_code)
omniORB.registerType = note
runpy.run_path(sys.argv[1])
print(json.dumps({id: omniORB.cdrMarshal(CORBA.TC_TypeCode, one, 1).hex() for id, one in found.items()}))
"""


def theirs(file, folder):
    """omniORB's TypeCodes by repository id, or None if omniidl refuses the file."""
    stubs = ["omniidl", "-bpython", "-Wbinline", "-Wbstdout", "-Wbno_package", *INCLUDES, file]
    made = subprocess.run(stubs, capture_output=True, cwd=folder)
    if made.returncode:
        assert subprocess.run(["omniidl", *INCLUDES, file], capture_output=True).returncode, made.stderr
        return None
    (folder / "stubs.py").write_bytes(made.stdout)
    printed = subprocess.check_output([sys.executable, "-c", MARSHAL_ALL, folder / "stubs.py"])
    return {id: outline(bytes.fromhex(text)) for id, text in json.loads(printed).items()}


def ours(*arguments):
    listed = json.loads(
        subprocess.check_output([os.environ["COSNOTIFY"], "type", "idl", "--json", *arguments])
    )
    encoded = {one["repository_id"]: one["type_code"].removeprefix("TypeCode:") for one in listed["types"]}
    return {id: outline(bytes.fromhex(text)) for id, text in encoded.items()}


@pytest.mark.timeout(300)
def test_every_file_that_omniidl_accepts_gives_omniorbs_type_codes(tmp_path):
    own = [*ROOT.glob("idl/*.idl"), *ROOT.glob("examples/**/*.idl"), *ROOT.glob("tests/interop/**/*.idl")]
    compared, files = set(), 0
    for file in [*sorted(CORPUS.rglob("*.idl")), *own]:
        if (expected := theirs(file, tmp_path)) is None:
            assert file not in own
            continue
        # With omniidl's own macro, both read the same text. Without it, the file must load too.
        ours(file, *INCLUDES)
        read = ours(file, "-D__OMNIIDL__", *INCLUDES)
        for id, type_code in expected.items():
            assert read.get(id) == type_code, (file, id)
        compared |= expected.keys()
        files += 1
    print(f"{files} files and {len(compared)} types were compared")
    assert files > 50 and len(compared) > 700


def test_the_built_in_files_agree_with_omniorbs(tmp_path):
    file = tmp_path / "standard.idl"
    names = ["orb", "TimeBase", "CosNaming", "CosNotifyChannelAdmin", "CosTypedNotifyComm"]
    file.write_text("".join(f"#include <{name}.idl>\n" for name in names))
    built_in, expected = ours(file), theirs(file, tmp_path)
    shared = built_in.keys() & expected.keys()
    assert {id: built_in[id] for id in shared} == {id: expected[id] for id in shared}
    assert {id for id in expected.keys() ^ built_in.keys() if "/CORBA/" not in id} == set()
    assert len(shared) > 120
