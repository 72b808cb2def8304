"""A site's machine: start lines, configuration files and omniNames, in one folder and on loopback."""

import os
import shlex
import subprocess

import CosNaming
import CosNotifyChannelAdmin as Admin
from omniORB import CORBA

from child import Child
from clients import ORB, eventually
from ports import free_port

FACTORY = Admin.EventChannelFactory
PATIENCE = 20


class Program(Child):
    """A process that can be started again."""

    def __init__(self, site, command, ready_file, variables):
        super().__init__(site.folder / f"program-{len(site.programs)}.log")
        self.site, self.command, self.ready_file = site, command, site.folder / ready_file
        self.variables = site.variables | variables
        site.programs.append(self)

    def start(self):
        """Waits as start scripts do, until the file holds a reference."""
        self.ready_file.unlink(missing_ok=True)
        self.spawn(self.command, cwd=self.site.folder, env=self.variables)
        eventually(lambda: self._is_ready() or not self.alive(), PATIENCE)
        assert self._is_ready(), f"it did not start:\n{self.log()}"
        return self

    def _is_ready(self):
        return self.ready_file.exists() and "IOR:" in self.ready_file.read_text()

    def restart(self):
        self.kill()
        assert eventually(self.start()._answers), self.log()
        return self

    def _answers(self):
        """The first call may find this process's connection to the last run."""
        try:
            return not self.factory._non_existent()
        except CORBA.COMM_FAILURE:
            return False

    @property
    def factory(self):
        return self.site.read_ior(self.ready_file, FACTORY)

    def lines(self, *pieces):
        return [line for line in self.log().splitlines() if all(piece in line for piece in pieces)]

    def logs(self, *pieces, times=1):
        return eventually(lambda: len(self.lines(*pieces)) >= times, PATIENCE)


class OmniNames(Program):
    def __init__(self, site):
        self.port = free_port()
        self.url = f"corbaloc::127.0.0.1:{self.port}/NameService"
        self.data = site.folder / "names"
        self.data.mkdir()
        command = (
            f"omniNames -start {self.port} -always -datadir names -ORBendPoint giop:tcp:127.0.0.1:{self.port}"
        )
        super().__init__(site, command.split(), "unused", {})

    def _is_ready(self):
        try:
            return not self.root._non_existent()
        except CORBA.SystemException:
            return False

    @property
    def root(self):
        return naming_at(self.port)

    def lose_data(self):
        for file in self.data.iterdir():
            file.unlink()


class Site:
    def __init__(self, folder):
        self.folder, self.programs = folder, []
        self.variables = {
            "PATH": os.environ["PATH"],
            "XDG_STATE_HOME": str(folder / "state"),
            "OMNIORB_CONFIG": str(self.write("omniORB.cfg", "")),
            "COSNOTIFY_BIND": "127.0.0.1",
        }
        for name in [
            "cosnotify",
            "tao_cosnotification",
            "tao-cosnotification",
            "Notify_Service",
            "notifd",
            "ntfy",
            "tao_tls_basic",
            "tao_tls_event",
            "tao_tls_notify",
        ]:
            (folder / name).symlink_to(os.environ["COSNOTIFY"])

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def start(self, line, ready_file, **variables):
        return Program(self, shlex.split(f"./{line}"), ready_file, variables).start()

    def run(self, line):
        """For a command that ends by itself."""
        options = {"cwd": self.folder, "env": self.variables, "timeout": PATIENCE}
        return subprocess.run(shlex.split(line), capture_output=True, text=True, **options)

    def serve(self, config="", flags="", port=None):
        """`cosnotify serve`, with a port and files of its own."""
        name, port = f"service-{len(self.programs)}", port or free_port()
        self.write(f"{name}.toml", config)
        line = f"cosnotify serve -c {name}.toml --services iiop --iiop {port} --data-dir {name}"
        return self._on_port(port, f"{line} --ior-file {name}.ior {flags}", f"{name}.ior")

    def tao(self, flags="", program="tao_cosnotification", **variables):
        name, port = f"tao-{len(self.programs)}.ior", free_port()
        line = f"{program} -ORBEndpoint iiop://127.0.0.1:{port} -IORoutput {name} {flags}"
        return self._on_port(port, line, name, **variables)

    def notifd(self, flags="", **variables):
        files = "-DFactoryIORFileName=factory.ior -DChannelIORFileName=channel.ior"
        port = free_port()
        return self._on_port(
            port, f"notifd -ORBendPoint giop:tcp::{port} {files} {flags}", "factory.ior", **variables
        )

    def ntfy(self, flags="", **variables):
        port = free_port()
        return self._on_port(port, f"ntfy -port {port} -writeIOR ntfy.ior {flags}", "ntfy.ior", **variables)

    def _on_port(self, port, line, ready_file, **variables):
        program = self.start(line, ready_file, **variables)
        program.port = port
        return program

    def read_ior(self, file, interface):
        return ORB.string_to_object((self.folder / file).read_text().strip())._narrow(interface)

    def close(self):
        for program in self.programs:
            program.kill()


def located(port, key, interface=Admin.EventChannel):
    return ORB.string_to_object(f"corbaloc::127.0.0.1:{port}/{key}")._narrow(interface)


def naming_at(port):
    return located(port, "NameService", CosNaming.NamingContextExt)


def names_in(context):
    bindings, rest = context.list(1000)
    assert rest is None
    return {context.to_string(binding.binding_name) for binding in bindings}


def same(one, other):
    return ORB.object_to_string(one) == ORB.object_to_string(other)
