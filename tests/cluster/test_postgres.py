"""A node against PostgreSQL as it really behaves: the oldest and the newest version, and behind PgBouncer."""

import concurrent.futures
import socket
import subprocess
import time

import CosNotifyChannelAdmin
import omniORB
import pytest

from clients import eventually, push_supplier
from cluster import PATIENCE, cosnotify
from database import psql, url_of

pytestmark = pytest.mark.parametrize("database", ["oldest", "newest", "pooled"], indirect=True)

OURS = "FROM pg_stat_activity WHERE application_name = 'cosnotify'"


def start(cluster, settings=""):
    """One node, whose channel stores what is published."""
    (node,) = cluster.start(f"{settings}\n[channels.plant]\n", count=1)
    node.operate("client", "create", "plant", "reader")
    return node


def publish(node, number=0):
    return node.request("/v1/channels/plant/events?guaranteed=true", "POST", None, {"n": number}, "http")[0]


def test_acknowledged_events_survive_a_crash_whatever_synchronous_commit_becomes(cluster, database):
    node = start(cluster)
    # Deferred, it sees the setting under which the transaction commits.
    database.sql(
        "CREATE TABLE seen (setting text)",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$",
        *(
            f"CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON cosnotify_{table}"
            " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()"
            for table in ("rows", "nodes", "channels")
        ),
    )
    for given, used in [
        ("remote_apply", "remote_apply"),
        ("local", "on"),
        ("remote_write", "on"),
        ("off", "on"),
    ]:
        database.configure(synchronous_commit=given, wal_writer_delay="10s")
        assert publish(node) < 300
        database.sql("DELETE FROM seen")
        assert publish(node) < 300
        node.operate("channel", "create", given)
        assert database.sql("SELECT DISTINCT setting FROM seen") == used
    assert all(publish(node, number) < 300 for number in range(50))
    node.kill()
    database.control("stop")
    database.control("start")
    node.start()
    assert node.json("client", "show", "plant", "reader")["queued"] == 8 + 50


def test_without_its_standby_nothing_is_acknowledged_and_no_backend_is_left_behind(cluster, database):
    database.configure(client_min_messages="error")
    node = start(cluster)
    database.configure(synchronous_standby_names="absent")
    waiting = f"{OURS} AND wait_event = 'SyncRep'"
    assert eventually(lambda: database.sql(f"SELECT count(*) {waiting}") != "0", PATIENCE)
    assert publish(node) == 503
    # Three renewals time out. Only the latest, and the commit, may still have a backend.
    assert eventually(lambda: time.sleep(0.3) or node.metric("lease_renewals_failed_total") >= 3, PATIENCE)
    assert eventually(lambda: int(database.sql(f"SELECT count(*) {OURS} AND state = 'active'")) <= 2, 4)
    # The server reports success for a commit whose wait is cancelled.
    assert eventually(
        lambda: database.sql(f"SELECT pg_cancel_backend(pid) {waiting} AND query ~ 'renewed'"), PATIENCE
    )
    assert eventually(lambda: node.metric("lease_renewals_failed_total") >= 4, PATIENCE)
    assert "renewed again" not in node.log()
    database.configure(synchronous_standby_names="")
    assert eventually(lambda: publish(node) < 300, PATIENCE)


def test_what_piles_up_behind_a_lock_is_committed_in_pieces(cluster, database):
    names = [f"c{number}" for number in range(4)]
    (node,) = cluster.start("".join(f"[channels.{name}]\n" for name in ["plant", *names]), count=1)
    for name in ["plant", *names]:
        node.operate("client", "create", name, "reader")
    suppliers = [push_supplier(node.resolve(name, CosNotifyChannelAdmin.EventChannel)) for name in names]
    for supplier in suppliers:
        omniORB.setClientCallTimeout(supplier.proxy, 200_000)
    database.sql(
        "CREATE TABLE sizes AS SELECT 0::bigint AS commit, 0 AS bytes",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN INSERT INTO sizes VALUES (txid_current(), length(NEW.value)); RETURN NULL; END $$",
        "CREATE TRIGGER note AFTER INSERT ON cosnotify_rows FOR EACH ROW EXECUTE FUNCTION note()",
    )
    sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        pool.submit(psql, url_of(database.port), "BEGIN; LOCK cosnotify_rows; SELECT pg_sleep(200)")
        assert eventually(lambda: database.sql(f"SELECT count(*) {sleeping}") == "1", PATIENCE)
        try:
            pool.submit(publish, node)
            assert eventually(lambda: database.sql(f"SELECT 1 {OURS} AND wait_event_type = 'Lock'"), PATIENCE)
            sent = [pool.submit(supplier.send, "x" * (17 << 20)) for supplier in suppliers]
            assert eventually(
                lambda: time.sleep(0.2) or node.metric("memory_used_bytes") > 68 << 20, PATIENCE
            )
        finally:
            database.sql(f"SELECT pg_cancel_backend(pid) {sleeping}")
        for one in sent:
            one.result()
    sizes = database.sql("SELECT sum(bytes) / 1048576 FROM sizes GROUP BY commit").split()
    assert sum(map(int, sizes)) == 68 and max(map(int, sizes)) <= 64


def test_all_tables_can_be_published(cluster, database):
    database.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    node = start(cluster)
    assert publish(node) < 300
    node.operate("console")
    node.stop()
    node.start()
    keyless = "SELECT relname FROM pg_class WHERE relname LIKE 'cosnotify%' AND relkind = 'r'"
    assert database.sql(f"{keyless} AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)") == ""


def test_an_outage_shows_in_the_metrics_and_does_not_hold_up_a_stop(cluster, database):
    node = start(cluster, 'drain_timeout = "1s"')

    def shows(failing):
        wanted = (failing, 1 - failing, 503 if failing else 200)
        return eventually(
            lambda: (
                time.sleep(0.1)
                or (node.metric("store_failing"), node.metric("lease_held"), node.request("/readyz")[0])
                == wanted
            ),
            PATIENCE,
        )

    assert shows(0)
    database.control("stop")
    assert shows(1)
    database.control("start")
    assert shows(0)
    database.freeze()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(publish, node)
        assert shows(1)
        assert "one: " in node.json("status")["store_failure"]
        began = time.monotonic()
        node.stop()
        assert time.monotonic() - began < 10


def test_a_node_waits_for_its_database_alive_but_not_ready(cluster, database):
    node = cluster.nodes[0]
    database.control("stop")
    node.spawn(node.command(), cwd=node.folder)
    assert eventually(lambda: "waiting for the database" in node.log(), PATIENCE)
    assert [node.request(path)[0] for path in ("/healthz", "/readyz", "/v1/status")] == [200, 503, 503]
    with socket.create_connection(("127.0.0.1", node.ports["native"]), PATIENCE) as client:
        assert client.recv(1) == b""
    database.control("start")
    assert eventually((node.folder / "addresses.json").exists, PATIENCE)
    assert node.request("/readyz")[0] == 200


def test_a_backup_needs_neither_the_primary_nor_the_right_to_write(cluster, database):
    node = start(cluster)
    assert publish(node) < 300
    database.sql(
        "CREATE ROLE reader LOGIN PASSWORD 'hunter2'",
        "GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader",
        "ALTER ROLE reader SET default_transaction_read_only = on",
    )
    standby = database.standby()
    both = f"{url_of(database.entrance, standby.entrance)}?target_session_attrs=standby"
    for place, url in enumerate(
        [standby.url, both, database.url.replace("postgres:hunter2", "reader:hunter2")]
    ):
        file = cluster.folder / f"{place}.backup"
        cosnotify("store", "backup", file, "--store", url)
        assert "events: 1" in cosnotify("store", "restore", file, "--data-dir", file.with_suffix("")).stdout


def test_a_nul_in_a_name_and_a_shared_data_directory_are_refused(cluster):
    second, node = cluster.nodes[1], start(cluster)
    status, refusal = node.request("/v1/channels", "POST", body={"name": "a\0b"})
    assert status == 400 and "NUL" in refusal["message"]
    assert node.request("/v1/channels/a%00b/events", "POST", None, {"n": 1}, "http")[0] == 400
    done = subprocess.run(
        second.command(), cwd=node.folder, capture_output=True, text=True, check=False, timeout=PATIENCE
    )
    assert done.returncode == 1 and "in use by another process" in done.stderr
    assert node.json("status")["node"] == "one"
