"""`run` passes its environment, signal dispositions and file descriptors to the job unchanged."""

import signal
import subprocess
import sys

import pytest

from tests.support.home import COMMAND
from tests.support.inbox import list_items, start_command


@pytest.mark.parametrize(
    "variables",
    [{}, {b"LANG": b"C"}, {b"LC_CTYPE": b"POSIX"}, {b"LC_CTYPE": b"xx_XX"}, {b"a b": b"\xff=\n", b"EMPTY": b""}],
)
def test_job_environment_is_unchanged(home, variables):
    environment = {name.encode(): value.encode() for name, value in home.environment.items() if name != "LANG"}

    def read_environment(*prefix):
        return subprocess.check_output([*prefix, "env", "-0"], cwd=home.path, env=environment | variables)

    assert read_environment(COMMAND, "run", "--") == read_environment()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("options", [[], ["--ignore-signal=HUP,INT,CHLD,USR1", "--block-signal=USR2"]])
def test_signal_dispositions_and_file_descriptors_are_unchanged(home, options):
    def read_output(*command):
        prefix = ["env", "--default-signal", *options]
        # With `preexec_fn`, subprocess does not use posix_spawn, which itself changes two dispositions.
        return subprocess.check_output([*prefix, *command], env=home.environment, preexec_fn=lambda: None)

    for job in (["/bin/grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        assert read_output(COMMAND, "run", "--", *job) == read_output(*job)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU env")
def test_job_failure_is_reported_while_sigchld_is_ignored(home):
    assert home.run_command("run", "--", "sh", "-c", "exit 7", wrapper=["env", "--ignore-signal=CHLD"]).returncode == 7
    assert [item["type"] for item in list_items(home)] == ["job_failed"]


def test_sigusr1_is_forwarded_to_the_job(home):
    with start_command(home, "run", "--", "sh", "-c", "echo ready; exec sleep 600") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        assert process.wait(30) == 128 + signal.SIGUSR1
