# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Child processes that are always cleaned up, and whose crashes fail the test."""

import contextlib
import os
import re
import signal
import subprocess

from .waiting import PATIENCE_S, wait_until

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")
CRASHES = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV,
           signal.SIGSYS, signal.SIGTRAP}


def _assert_sound(command, status, log):
    assert not SANITIZER_REPORT.search(log), f"a sanitizer objects to {command}:\n{log}"
    assert -status not in CRASHES, f"{command} died of {signal.Signals(-status).name}:\n{log}"


def _end(child):
    """Asks first, so that a script can remove its own processes, namespaces and files."""
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(PATIENCE_S)
    child.kill()


def run(*command, status=0, timeout_s=60, input=None, **options):
    """Runs a command to its end, with its output as text. A `status` of None accepts any."""
    command = [str(word) for word in command]
    options.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          errors="backslashreplace", **options) as child:
        try:
            output = child.communicate(input, timeout_s)
        finally:
            _end(child)
    result = subprocess.CompletedProcess(command, child.returncode, *output)
    _assert_sound(command, result.returncode, result.stderr)
    assert status in (None, result.returncode), (
        f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


class Process:
    """A program in the background, in a process group of its own, with its output in a file."""

    def __init__(self, command, log_path, **options):
        self.command = [str(word) for word in command]
        self.log_path = log_path
        self._end_expected = False
        with open(log_path, "wb") as log:
            self._child = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log,
                                           stderr=log, start_new_session=True, **options)
        self.pid = self._child.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="backslashreplace")

    @property
    def running(self):
        return self._child.poll() is None

    def wait_for(self, condition, what):
        """As wait_until(), but fails at once if the process ends first."""
        def check():
            was_running = self.running
            result = condition()
            assert result or was_running, f"{self.command} ended before {what}:\n{self.log}"
            return result
        return wait_until(check, what)

    def wait_for_log(self, pattern):
        return self.wait_for(lambda: re.search(pattern, self.log), f"the message {pattern!r}")

    def reload(self):
        before = self.log.count("reloaded")
        self.send_signal(signal.SIGHUP)
        self.wait_for(lambda: self.log.count("reloaded") > before, "the reload")

    def send_signal(self, number):
        self._child.send_signal(number)

    @contextlib.contextmanager
    def frozen(self):
        """Every thread has stopped before the block begins."""
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.send_signal(signal.SIGCONT)

    def wait(self, timeout_s=PATIENCE_S):
        """Waits for the process to end, and returns its status."""
        self._end_expected = True
        status = self._child.wait(timeout_s)
        _assert_sound(self.command, status, self.log)
        return status

    def stop(self, number=signal.SIGTERM):
        """Sends a signal, and returns the status that the process ends with."""
        self.send_signal(signal.SIGCONT)
        self.send_signal(number)
        return self.wait()

    def kill(self):
        self.send_signal(signal.SIGKILL)
        return self.wait()

    def finish(self):
        """Ends the process and its children. It must not have failed behind the test's back."""
        try:
            if self.running:
                self.stop()
            elif not self._end_expected:
                assert self.wait() == 0, f"{self.command} failed:\n{self.log}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
            # pytest shows this only when the test has failed.
            print(f"--- {' '.join(self.command)}\n{self.log[-8000:]}")
