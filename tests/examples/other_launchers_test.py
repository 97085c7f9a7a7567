"""docs/launchers.md, and the Compose and Kubernetes files that it describes."""
import os
import re
import shlex
import unittest

from cluster import ADDRESSES, EXAMPLES, MANAGEMENT, PAIR, STAND_IN, Call, ClusterTest, code_blocks

PAGE = (EXAMPLES.parent / "docs/launchers.md").read_text()
RECIPES = {section.partition("\n")[0]: code_blocks(section) for section in PAGE.split("\n## ")[1:]}
EUGR = RECIPES["eugr's spark-vllm-docker"]


class Commands(ClusterTest):
    def setUp(self) -> None:
        super().setUp()
        for script in "launch-cluster.sh", "run-recipe.sh", "run_cluster.sh":
            (self.root / "work" / script).symlink_to(STAND_IN)

    def assert_extra_flags(self, script: Call) -> None:
        # eugr's launcher splits the value at spaces, on the head and again over ssh.
        extra = script.variables["VLLM_SPARK_EXTRA_DOCKER_ARGS"].split()
        self.assert_plugin_flags(Call("", "docker", extra, {}), "spark-a")

    def test_sparkrun_on_and_off(self) -> None:
        self.complete("".join(RECIPES["sparkrun"]))
        on, stop, off = self.calls("sparkrun")
        [extra] = on.values("--executor-args")
        self.assert_plugin_flags(Call("", "docker", shlex.split(extra), {}), "spark-a")
        self.assertEqual([stop.arguments, off.arguments], [["stop", "RECIPE"], ["run", "RECIPE"]])

    def test_eugr_on_a_pair(self) -> None:
        self.complete(EUGR[0])
        for name in "run-recipe.sh", "launch-cluster.sh":
            [script] = self.calls(name)
            self.assert_extra_flags(script)

    def test_eugr_on_a_ring(self) -> None:
        self.complete(EUGR[1], 2)
        self.assertEqual(self.calls(), [], "it must not start without a .env")
        # With ETH_IF and IB_IF set, the launcher skips the detection that would turn the plugin off again.
        kept = "CLUSTER_NODES=192.168.1.10,192.168.1.11\nETH_IF=enP7s7\nIB_IF=rocep1s0f0\nCONTAINER_NCCL_ALGO=Ring\n"
        saved = f"CLUSTER_LINKS='[]'\n{kept}CONTAINER_NCCL_NET_PLUGIN=none\n"
        (self.root / "work/.env").write_text(saved)
        self.complete(EUGR[1])
        [script] = self.calls("run-recipe.sh")
        self.assert_extra_flags(script)
        self.assertEqual((self.root / "work" / script.values("--config")[0]).read_text(), kept)
        self.assertEqual((self.root / "work/.env").read_text(), saved)

    def test_kubectl(self) -> None:
        self.complete(RECIPES["Kubernetes"][0])
        apply, logs = self.calls("kubectl")
        pod = (self.root / "work" / apply.values("-f")[0]).read_text()
        self.assertIn(f"metadata:\n  name: {logs.arguments[1]}\n", pod)

    def test_sglang(self) -> None:
        self.complete(RECIPES["SGLang"][0])
        [container] = self.calls("docker", "run")
        self.assert_plugin_flags(container, "spark-a")
        self.assert_host_access(container)

    def test_run_cluster(self) -> None:
        for node, role, command in zip(PAIR, ["--head", "--worker"], RECIPES["vLLM's run_cluster.sh"], strict=True):
            self.complete(command, node=node)
            [script] = self.calls("run_cluster.sh", node=node)
            self.assertEqual(script.arguments[1:4],
                             [ADDRESSES["spark-a"], role, str(self.root / node / "home/.cache/huggingface")])
            self.assert_plugin_flags(script, node)
            self.assert_has(self.docker_variables(script), {**MANAGEMENT, "VLLM_HOST_IP": ADDRESSES[node]})

    def test_the_page_has_no_block_that_is_not_tested(self) -> None:
        self.assertEqual({heading: len(blocks) for heading, blocks in RECIPES.items() if blocks}, {
            "sparkrun": 2, "eugr's spark-vllm-docker": 2, "Docker Compose": 1, "Kubernetes": 1, "SGLang": 1,
            "vLLM's run_cluster.sh": 2})


class Files(ClusterTest):
    """Patterns read the YAML, since Python comes with no parser for it."""

    def setUp(self) -> None:
        """Finds what docker-args prints on a Spark with the .deb."""
        super().setUp()
        prefix, multiarch = self.root / "spark-a", f"{os.uname().machine}-linux-gnu"
        (prefix / "lib" / multiarch).mkdir()
        (prefix / "lib/libnccl-net-spark.so").rename(prefix / "lib" / multiarch / "libnccl-net-spark.so")
        line = self.complete("spark-net docker-args 2>/dev/null")
        words = line.replace(str(prefix), "/usr").replace(multiarch, "aarch64-linux-gnu").split()
        self.assertEqual(set(words[::2]), {"--mount", "--device", "--ulimit", "-e"}, "the files lack a new flag")
        self.flags = Call("", "docker", words, {})
        self.variables = {**self.docker_variables(self.flags), **MANAGEMENT}
        # A Spark has the second device, even if this machine does not.
        self.devices = {*self.flags.values("--device"), "/dev/cpu_dma_latency"}

    def test_compose(self) -> None:
        [(file, service)] = re.findall(r"extends: \{file: (\S+), service: (\S+)\}", RECIPES["Docker Compose"][0])
        text = (EXAMPLES / "compose" / file).read_text()
        self.assertIn(f"services:\n  {service}:\n    network_mode: host\n    ipc: host\n    gpus: all\n", text)
        keys = dict(re.findall(r"^ {4}(\w+):\n((?: {6}.*\n)+)", text, re.MULTILINE))
        binds = re.findall(r"type: bind\s+source: (\S+)\s+target: (\S+)\s+read_only: true", keys["volumes"])
        self.assertEqual({target: (source, True) for source, target in binds}, self.flags.mounts())
        self.assertEqual(set(re.findall(r"- (\S+)", keys["devices"])), self.devices)
        self.assertEqual(keys["ulimits"].replace(": ", "=").split(), self.flags.values("--ulimit"))
        self.assertEqual(dict(re.findall(r"(\w+): (\S+)", keys["environment"])), self.variables)

    def test_kubernetes(self) -> None:
        text = (EXAMPLES / "kubernetes/pod.yaml").read_text()
        sources = dict(re.findall(r"name: (\w+), hostPath: \{path: (\S+), type: File\}", text))
        mounts = re.findall(r"name: (\w+), mountPath: (\S+), readOnly: true", text)
        self.assertEqual({target: (sources[name], True) for name, target in mounts}, self.flags.mounts())
        self.assertEqual(dict(re.findall(r"name: (\w+), value: (\w+)", text)), self.variables)
        # Privilege stands for every --device, but of the limits it lifts only this one.
        self.assertEqual(self.flags.values("--ulimit"), ["memlock=-1"])
        for line in "  hostNetwork: true", "  hostIPC: true", "        privileged: true":
            self.assertIn(line, text.splitlines())


if __name__ == "__main__":
    unittest.main()
