"""The commands on the examples' pages that call no script of ours."""
import tarfile
import unittest

from cluster import ADDRESSES, EXAMPLES, MANAGEMENT, PLUGIN, STAND_IN, ClusterTest, commands_in


class Recipes(ClusterTest):
    def test_bind_mount(self) -> None:
        self.complete(commands_in("container")[0])
        [container] = self.calls("docker", "run")
        self.assert_plugin_flags(container, "spark-a")
        self.assert_host_access(container)

    def test_dockerfile(self) -> None:
        _, build, run = commands_in("container")
        self.hook("spark-a", "docker", '[[ $1 != build ]] || cat >"$CLUSTER/context.tar"')
        self.complete(build.replace("/usr/lib/aarch64-linux-gnu", str(self.root / "spark-a/lib")) + run)
        base, copy, preset = (line.split() for line in (EXAMPLES / "container/Dockerfile").read_text().splitlines())
        self.assertEqual([base[0], copy[0], copy[2], preset[0]], ["FROM", "COPY", "/usr/lib/", "ENV"])
        self.assertEqual(dict(entry.split("=") for entry in preset[1:]), PLUGIN)
        with tarfile.open(self.root / "context.tar") as context:
            self.assertEqual(context.getnames(), ["Dockerfile", copy[1]])
        built, container = self.calls("docker")
        self.assertEqual(built.values("-t"), container.arguments[-1:])
        self.assert_host_access(container)
        self.assertEqual(container.values("--device") + container.values("--ulimit"),
                         ["/dev/infiniband", "/dev/cpu_dma_latency", "memlock=-1"])

    def test_torchrun_without_a_container(self) -> None:
        self.complete(commands_in("torchrun")[2])
        [torchrun] = self.calls("torchrun")
        self.assert_has(torchrun.variables, {**PLUGIN, **MANAGEMENT})
        self.assertTrue((self.root / "work" / torchrun.arguments[-1]).is_file())

    def test_all_reduce(self) -> None:
        program = self.root / "work/build/examples/all_reduce"
        program.parent.mkdir(parents=True)
        program.symlink_to(STAND_IN)
        self.complete(commands_in("all_reduce")[0])
        ranks = self.calls("all_reduce")
        self.assertEqual([rank.values("--rank") for rank in ranks], [["0"], ["1"]])
        for rank in ranks:
            self.assert_has(rank.variables, {**PLUGIN, "NCCL_SOCKET_IFNAME": "enP7s7"})
            self.assertEqual(rank.values("--root"), [ADDRESSES["spark-a"] + ":29500"])

    def test_netplan(self) -> None:
        self.complete(commands_in("netplan")[0])
        install, apply = self.calls("sudo")
        self.assertEqual(install.values("-m"), ["600"])
        self.assertTrue((self.root / "work" / install.arguments[-2]).is_file())
        self.assertEqual(apply.arguments, ["netplan", "apply"])

    def test_no_page_has_a_command_that_is_not_run(self) -> None:
        tested = {"all_reduce": 1, "container": 3, "nccl-tests": 2, "netplan": 1, "torchrun": 3, "vllm": 2}
        pages = [page.parent.name for page in EXAMPLES.glob("*/README.md")]
        self.assertEqual({example: len(commands_in(example)) for example in pages}, tested)


if __name__ == "__main__":
    unittest.main()
