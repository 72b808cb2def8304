"""idl/ is a promise. The other tests call the service through it, and these keep it as it was released."""

import os
import shutil
import subprocess
from pathlib import Path

import CosNotification as CN
import Cosnotify

from clients import as_dict

HERE = Path(__file__).parent
IDL = HERE.parents[1] / "idl"
SNAPSHOT = HERE / "idl.snapshot"


def test_the_idl_is_as_recorded():
    """UPDATE_SNAPSHOTS=1 records an addition. A line that changes or goes breaks clients."""
    omg = Path(shutil.which("omniidl")).parents[1] / "share/idl/omniORB"
    command = ["omniidl", f"-p{HERE}", "-boutline", f"-I{omg}", f"-I{omg}/COS", f"-I{IDL}"]
    outline = subprocess.check_output([*command, *sorted(IDL.glob("*.idl"))], text=True)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(outline)
    assert outline == SNAPSHOT.read_text()


def test_our_idl_names_exactly_the_added_properties(channel):
    served = {*as_dict(channel.get_qos()), *as_dict(channel.get_admin())}
    declared = {
        name: value for name, value in vars(Cosnotify).items() if name[0].isupper() and isinstance(value, str)
    }
    assert declared == {name: name for name in served if not hasattr(CN, name)}
