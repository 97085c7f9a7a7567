"""Three make-believe hosts in a folder, whose programs are all `stand_in`, except the real `spark-net docker-args`."""
import csv
import os
import re
import shutil
import signal
import subprocess
import tempfile
import textwrap
import time
import unittest
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
STAND_IN = Path(__file__).resolve().with_name("stand_in")
ADDRESSES = {"spark-a": "192.168.1.10", "spark-b": "192.168.1.11", "spark-c": "192.168.1.12"}
PAIR = ["spark-a", "spark-b"]
PLUGIN = {"NCCL_NET_PLUGIN": "spark", "NCCL_NET": "spark"}
DEVICES = ["/dev/infiniband"] + ["/dev/cpu_dma_latency"] * os.path.exists("/dev/cpu_dma_latency")
MANAGEMENT = {"NCCL_SOCKET_IFNAME": "enP7s7", "GLOO_SOCKET_IFNAME": "enP7s7"}
PROGRAMS = "docker ip kubectl mpirun netplan nvidia-smi pip ray spark-net sparkrun ssh sudo torchrun vllm".split()
TOOLS = """awk bash cat date dd dirname env grep mkdir mkfifo mktemp mv realpath rm sed setsid sh sleep sort tail tar
           tee test uname""".split()
DEADLINE = 40  # seconds; less than a stand-in's server runs for


@dataclass
class Call:
    node: str
    program: str
    arguments: list[str]
    variables: dict[str, str]

    def values(self, flag: str) -> list[str]:
        return [value for name, value in zip(self.arguments, self.arguments[1:]) if name == flag]

    def mounts(self) -> dict[str, tuple[str, bool]]:
        """For each target of a bind mount, its source and whether it is read-only."""
        rows = [dict(field.partition("=")[::2] for field in row) for row in csv.reader(self.values("--mount"))]
        return {row["target"]: (row["source"], "readonly" in row) for row in rows if row["type"] == "bind"}


def code_blocks(markdown: str) -> list[str]:
    return [textwrap.dedent(block) for block in re.findall(r"\n\n((?: {4}.*\n)+)", markdown)]


def commands_in(example: str) -> list[str]:
    """The code blocks of an example's page."""
    return code_blocks((EXAMPLES / example / "README.md").read_text())


class ClusterTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name).resolve()
        for name in "bin", "calls", "tmp", "work":
            (self.root / name).mkdir()
        (self.root / "work/examples").symlink_to(EXAMPLES)
        # The whole PATH, so that no real ssh or docker is within reach.
        for program in PROGRAMS:
            (self.root / "bin" / program).symlink_to(STAND_IN)
        for tool in TOOLS:
            (self.root / "bin" / tool).symlink_to(shutil.which(tool) or tool)
        for node in ADDRESSES:
            self.make_host(node, ADDRESSES[node])

    def make_host(self, node: str, address: str) -> None:
        """Each has spark-net under a prefix of its own, so flags made on another host show."""
        host = self.root / node
        for name in "bin", "hooks", "lib", "home/nccl-tests/build":
            (host / name).mkdir(parents=True)
        (host / "enP7s7").write_text(address)
        (host / "profile").touch()
        (host / "lib/libnccl-net-spark.so").touch()
        try:
            os.link(os.environ["SPARK_NET_COMMAND"], host / "bin/spark-net")
        except OSError:
            shutil.copy(os.environ["SPARK_NET_COMMAND"], host / "bin/spark-net")
        for program in "all_reduce_perf", "all_gather_perf":
            (host / "home/nccl-tests/build" / program).symlink_to(STAND_IN)

    def hook(self, node: str, program: str, script: str) -> None:
        (self.root / node / "hooks" / program).write_text(script + "\n")

    def start(self, command: str | list[str], node: str = "spark-a", **variables: str) -> "subprocess.Popen[str]":
        """A string is typed into a shell; a list is an example's script and its arguments."""
        words = ["bash", "-ec", command] if isinstance(command, str) else [f"examples/{command[0]}", *command[1:]]
        environment = {"CLUSTER": str(self.root), "NODE": node, "HOSTNAME": node, "PATH": str(self.root / "bin"),
                       "HOME": str(self.root / node / "home"), "TMPDIR": str(self.root / "tmp"), **variables}
        process = subprocess.Popen(words, cwd=self.root / "work", env=environment, text=True, start_new_session=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                   preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.addCleanup(process.kill)
        return process

    def finish(self, process: "subprocess.Popen[str]", status: int = 0) -> str:
        """Returns the output, which ends only when every process that the example started has."""
        output = process.communicate(timeout=DEADLINE)[0]
        self.assertEqual(process.returncode, status, output)
        self.assertEqual([*self.root.glob("*/container"), *self.root.glob("tmp/*")], [], "left behind")
        return output

    def complete(self, command: str | list[str], status: int = 0, node: str = "spark-a", **variables: str) -> str:
        return self.finish(self.start(command, node, **variables), status)

    def wait_until(self, condition: Callable[[], object], process: "subprocess.Popen[str]") -> None:
        deadline = time.monotonic() + DEADLINE
        while not condition():
            if process.poll() is not None:
                self.fail("it ended early: " + process.communicate()[0])
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.03)

    def calls(self, program: str = "", first_argument: str = "", node: str = "") -> list[Call]:
        """In order of time. An empty argument matches any."""
        found = []
        for record in sorted(self.root.glob("calls/*.call")):
            where, name, count, *rest = record.read_text().split("\0")[:-1]
            if node in ("", where) and program in ("", name) and first_argument in ("", rest[0]):
                variables = dict(entry.partition("=")[::2] for entry in rest[int(count):])
                found.append(Call(where, name, rest[:int(count)], variables))
        return found

    def assert_has(self, variables: dict[str, str], expected: dict[str, str]) -> None:
        self.assertEqual({name: variables.get(name) for name in expected}, expected)

    def assert_plugin_flags(self, call: Call, installed_on: str) -> None:
        mounts, host = call.mounts(), self.root / installed_on
        library = f"/usr/lib/{os.uname().machine}-linux-gnu/libnccl-net-spark.so"
        self.assertEqual(mounts[library], (str(host / "lib/libnccl-net-spark.so"), True))
        self.assertEqual(mounts["/usr/bin/spark-net"], (str(host / "bin/spark-net"), True))
        self.assert_has(self.docker_variables(call), PLUGIN)
        self.assertEqual([call.values("--device"), call.values("--ulimit")], [DEVICES, ["memlock=-1"]])

    def assert_host_access(self, call: Call) -> None:
        self.assertIn("--rm", call.arguments)
        self.assertEqual([call.values(flag) for flag in ("--gpus", "--network", "--ipc")],
                         [["all"], ["host"], ["host"]])
        self.assert_has(self.docker_variables(call), MANAGEMENT)

    @staticmethod
    def docker_variables(call: Call) -> dict[str, str]:
        return dict(entry.partition("=")[::2] for entry in call.values("-e"))
