"""PostgreSQL servers on loopback, and what may stand between them and a node."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from child import Child
from clients import eventually
from ports import free_port

PATIENCE = 40


def psql(url, *statements, **variables):
    """That of the newest release, whose libpq is the one to agree with."""
    program = Path(os.environ["POSTGRES_NEWEST"]) / "psql"
    command = [program, "-XAtwq", "-v", "ON_ERROR_STOP=1", url, *(f"--command={one}" for one in statements)]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | variables)


def url_of(*ports):
    return f"postgres://postgres:hunter2@{','.join(f'127.0.0.1:{port}' for port in ports)}/postgres"


class Database:
    """`kind` is debian, unsupported, oldest, newest, or pooled for Debian's behind PgBouncer."""

    def __init__(self, kind="debian", primary=None):
        # Not under tmp_path, which the server's user may be unable to enter.
        self.kind, self.folder = kind, Path(tempfile.mkdtemp())
        self._pooler, self._standbys, self._frozen = None, [], []
        programs = os.environ.get(f"POSTGRES_{kind.upper()}", "")
        self.port = int(
            self.control("standby", primary.folder) if primary else self.control("create", programs)
        )
        self.control("start")
        # Where nodes connect.
        self.entrance = self._start_pooler() if kind == "pooled" else self.port
        self.url = url_of(self.entrance)

    def _start_pooler(self):
        port, settings = free_port(), self.folder / "pgbouncer.ini"
        (self.folder / "users").write_text('"postgres" "hunter2"\n"reader" "hunter2"\n')
        settings.write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {self.folder}/users\n"
            "pool_mode = session\ndefault_pool_size = 20\nserver_login_retry = 1\n"
        )
        self._pooler = Child(self.folder / "pgbouncer.log")
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        self._pooler.spawn([shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", *user, settings])
        assert eventually(lambda: "process up" in self._pooler.log(), PATIENCE), self._pooler.log()
        return port

    def control(self, action, *arguments):
        return subprocess.check_output(
            [Path(__file__).with_name("postgres"), action, self.folder, *arguments]
        )

    def sql(self, *statements):
        done = psql(f"{url_of(self.port)}?host={self.folder}", *statements)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def configure(self, **settings):
        """As an administrator does, by a reload."""
        self.sql(*(f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items()))
        self.reload()

    def reload(self):
        before = self.sql("SELECT pg_conf_load_time()", "SELECT pg_reload_conf()").split("\n")[0]
        assert eventually(lambda: self.sql("SELECT pg_conf_load_time()") != before, PATIENCE)

    def standby(self):
        self._standbys.append(Database(self.kind, primary=self))
        return self._standbys[-1]

    def freeze(self):
        """Its sockets stay open, and the kernel goes on accepting connections."""
        master = (self.folder / "data/postmaster.pid").read_text().split()[0]
        os.kill(int(master), signal.SIGSTOP)
        self._frozen = [master, *Path(f"/proc/{master}/task/{master}/children").read_text().split()]
        self._signal_frozen(signal.SIGSTOP)

    def thaw(self):
        self._signal_frozen(signal.SIGCONT)
        self._frozen = []

    def _signal_frozen(self, number):
        for process in self._frozen:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process), number)

    def close(self):
        for standby in self._standbys:
            standby.close()
        if self._pooler:
            self._pooler.kill()
        self.thaw()
        if (self.folder / "data/postmaster.pid").exists():
            self.control("stop")
        shutil.rmtree(self.folder)


class Relay:
    """Stands between one node and the database. While `passing` is clear, nothing gets through."""

    def __init__(self, database):
        self.passing = threading.Event()
        self.passing.set()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = database.url.replace(f":{database.entrance}/", f":{listener.getsockname()[1]}/")
        threading.Thread(target=self._accept, args=(listener, database.entrance), daemon=True).start()

    def _accept(self, listener, port):
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and self.passing.wait():
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
