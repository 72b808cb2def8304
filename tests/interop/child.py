"""A program that a test starts, kills and starts again, with its output in one file."""

import subprocess

# For a program to stop in good order.
STOP_SECONDS = 40


class Child:
    def __init__(self, log_file):
        self.process, self._log_file = None, log_file
        log_file.touch()

    def spawn(self, command, **options):
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def alive(self):
        return self.process.poll() is None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(STOP_SECONDS) == 0, self.log()[-4000:]

    def log(self):
        return self._log_file.read_text(errors="replace")
