"""Every IDL type from JacORB to JacORB: directly as a control, then pushed and pulled through the service."""

import os
import subprocess

import pytest

# JacORB's TypeCode for it leaves out its base.
REFUSED = {"truncatable_value"}
# It is narrow text by its TypeCode, and a reply to a pull is in the code set that the consumer chose.
PULLED_ONLY_IN_UTF_8 = {"boxed_text"}


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "ISO-8859-15"])
@pytest.mark.parametrize("way", ["reference", "corbaloc"])
def test_what_jacorb_can_send_itself_passes_the_service_unchanged(site, encoding, way):
    service = site.serve()
    corbaloc = f"corbaloc::1.2@127.0.0.1:{service.port}/NotificationService"
    url = corbaloc if way == "corbaloc" else service.ready_file.read_text().strip()
    command = [*os.environ["JAVA"].split(), f"-Dfile.encoding={encoding}", "Probe", url]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert len(lines) > 90
    faults = []
    for name, directly, *through_service in map(str.split, lines):
        expected = "refused" if name in REFUSED else directly
        by_pull = "LOST" if name in PULLED_ONLY_IN_UTF_8 and encoding != "UTF-8" else expected
        if through_service != [expected, by_pull] and through_service != ["same"] * 2:
            faults.append((name, directly, *through_service))
    assert faults == []
