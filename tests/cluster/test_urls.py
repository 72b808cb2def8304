"""What psql makes of a URL, its variables and the server's certificate, cosnotify makes of them too."""

import os
import shutil
import subprocess

import pytest

from cluster import cosnotify
from database import psql

versions = pytest.mark.parametrize("database", ["oldest", "newest"], indirect=True)

# Certificates of the kinds that PostgreSQL's manual has its readers make, and some that must not be trusted.
RECIPES = """
request() { openssl req -new -nodes -text -out $1.csr -keyout $1.key -subj "/CN=$2"; }
sign() { openssl x509 -req -in $1.csr -text -days ${days:-365} -out $1.crt "${@:2}"; }
by() { echo -CA $1.crt -CAkey $1.key -CAcreateserial; }
printf '%s\\n' '[ca]' basicConstraints=critical,CA:true '[leaf]' basicConstraints=CA:false >extensions
authority=(-extfile extensions -extensions ca)

openssl req -new -x509 -days 365 -nodes -text -out self.crt -keyout self.key -subj /CN=localhost
for name in root impostor; do
    request $name root.example; sign $name "${authority[@]}" -signkey $name.key
done
request intermediate intermediate.example; sign intermediate "${authority[@]}" $(by root)
request client postgres; sign client $(by root)
request leaf leaf.example; sign leaf -extfile extensions -extensions leaf $(by root)
request direct localhost
for name in chained forged expired by-leaf by-client; do
    cp direct.csr $name.csr; cp direct.key $name.key
done
sign direct $(by root)
sign chained $(by intermediate); cat intermediate.crt >>chained.crt
sign forged $(by impostor)
days=-1 sign expired $(by root)
sign by-leaf $(by leaf); cat leaf.crt >>by-leaf.crt
sign by-client $(by client); cat client.crt >>by-client.crt
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    # Debian's openssl, since later ones no longer make certificates of version 1.
    subprocess.run(["bash", "-ec", RECIPES], cwd=folder, check=True, env={"PATH": os.defpath})
    assert "Version: 1" in subprocess.getoutput(f"openssl x509 -noout -text -in {folder}/direct.crt")
    return folder


def agree(url, works, cause="", **variables):
    theirs = psql(url, "SELECT 1", **variables)
    assert (theirs.returncode == 0) == works, (url, theirs.stderr)
    ours = cosnotify("store", "check", "--store", url, check=False, **variables).stderr
    assert ("there is no store here" in ours) == works and cause in ours and "hunter2" not in ours, (
        url,
        ours,
    )


def allow(database, *lines):
    (database.folder / "data/pg_hba.conf").write_text("\n".join(["local all all trust", *lines, ""]))
    database.reload()


def serve(database, made, name):
    shutil.copyfile(made / f"{name}.crt", database.folder / "server.pem")
    shutil.copyfile(made / f"{name}.key", database.folder / "server.key")
    database.reload()


@pytest.mark.parametrize("database", ["oldest", "newest", "pooled"], indirect=True)
def test_the_forms_of_a_url(database, tmp_path):
    port, login = database.entrance, "postgres://postgres:hunter2@"
    passwords = tmp_path / "passwords"
    passwords.write_text(f"127.0.0.1:{port}:*:postgres:hunter2\n")
    passwords.chmod(0o600)
    for url in [
        f"{database.url}?sslmode=allow",
        f"{database.url}?target_session_attrs=primary&gssencmode=disable&client_encoding=UTF8",
        f"{login}127.0.0.1/postgres?port={port}",
        f"{login}/postgres?host={tmp_path},127.0.0.1&port={port}",
        f"{login}/postgres?hostaddr=127.0.0.1&port={port}",
        f"{login}/postgres?host={database.folder}&port={database.port}&sslmode=require",
        f"postgres://postgres@127.0.0.1:{port}?passfile={passwords}",
    ]:
        agree(url, True)
    agree("postgres://", True, PGHOST="127.0.0.1", PGPORT=str(port), PGUSER="postgres", PGPASSWORD="hunter2")
    agree(f"postgres://postgres@127.0.0.1:{port}/postgres?password=a@hunter2", False, "authentication failed")
    agree(f"{database.url}?target_session_attrs=standby", False, "not a standby")


@pytest.mark.parametrize("database", ["oldest", "newest", "pooled"], indirect=True)
def test_what_asks_for_verification_never_connects_without_it(database):
    agree(database.url, False, PGSSLMODE="verify-full")
    agree(f"{database.url}?sslrootcert=system", False)
    database.configure(ssl="off")
    agree(database.url, False, "does not support TLS", PGSSLMODE="verify-full")
    agree(f"{database.url}?sslrootcert=system", False, "does not support TLS")


@versions
def test_allow_and_prefer_try_both_ways(database):
    allow(database, "hostnossl all all 127.0.0.1/32 md5")
    agree(f"{database.url}?sslmode=prefer", True)
    agree(f"{database.url}?sslmode=require", False, "pg_hba.conf")
    allow(database, "hostssl all all 127.0.0.1/32 md5")
    agree(f"{database.url}?sslmode=allow", True)
    agree(f"{database.url}?sslmode=disable", False, "pg_hba.conf")
    agree(f"{database.url}?channel_binding=require", True)
    agree(f"{database.url}?sslmode=require&sslnegotiation=direct", database.kind == "newest")


@versions
def test_certificates_from_the_manuals_recipes(database, made):
    def checked(root, mode="verify-full", host="localhost"):
        return f"{database.url.replace('127.0.0.1', host)}?sslmode={mode}&sslrootcert={made}/{root}.crt"

    allow(database, "hostssl all all 127.0.0.1/32 md5")
    for name, root in [("self", "self"), ("direct", "root"), ("chained", "root")]:
        serve(database, made, name)
        agree(database.url, True)
        agree(checked(root), True)
        agree(f"{checked(root)}&ssl_max_protocol_version=TLSv1.2", True)
        agree(checked(root, "verify-ca", "127.0.0.1"), True)
        agree(checked(root, host="127.0.0.1"), False, "use a host name")
        agree(checked("impostor"), False, "sslrootcert")
    for name in ["forged", "expired", "by-leaf", "by-client"]:
        serve(database, made, name)
        agree(checked("root", "verify-ca"), False, "sslrootcert")

    serve(database, made, "direct")
    shutil.copyfile(made / "root.crt", database.folder / "ca.pem")
    database.configure(ssl_ca_file=database.folder / "ca.pem")
    allow(database, "hostssl all all 127.0.0.1/32 cert")
    os.chmod(made / "client.key", 0o600)
    agree(f"{checked('root')}&sslcert={made}/client.crt&sslkey={made}/client.key", True)
    agree(f"{checked('root')}&sslcert={made}/client.crt&sslkey={made}/self.key", False, "not the key")
    agree(checked("root"), False, "certificate")


@pytest.mark.parametrize("database", ["unsupported"], indirect=True)
def test_a_version_that_is_too_old_is_named(database):
    refusal = cosnotify("node", "list", "--store", database.url, check=False).stderr
    assert "PostgreSQL 9; upgrade it to 11 or later" in refusal
