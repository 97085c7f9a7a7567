"""examples/vllm/serve and examples/torchrun/launch."""
import os
import re
import signal
import subprocess
import unittest

from cluster import ADDRESSES, EXAMPLES, MANAGEMENT, PAIR, PLUGIN, Call, ClusterTest, commands_in

HEAD = ADDRESSES["spark-a"]
MODEL = "nvidia/Qwen3-8B-FP8"
AWKWARD = ["two words", "", "it's", '{"a": [1, 2]}', "$HOME `uname` $(uname); * & \\", "one\ntwo", "--", "é"]


class LauncherTest(ClusterTest):
    def container_on(self, node: str) -> Call:
        [container] = self.calls("docker", "run", node)
        self.assert_plugin_flags(container, node)
        self.assert_host_access(container)
        return container

    def interrupt(self, process: "subprocess.Popen[str]") -> None:
        os.killpg(process.pid, signal.SIGINT)
        self.finish(process, 130)


class Vllm(LauncherTest):
    def serve(self, arguments: list[str], servers: int = 2, **variables: str) -> list[Call]:
        """Runs until so many nodes have started vLLM, and returns those calls. Earlier calls are forgotten."""
        for record in self.root.glob("calls/*"):
            record.unlink()
        process = self.start(["vllm/serve", *arguments], **variables)
        self.wait_until(lambda: len(self.calls("vllm")) == servers, process)
        # Bash sometimes misses a Ctrl-C that comes while it is still starting nodes.
        self.wait_until(lambda: len(self.calls("docker", "run")) == len(self.calls("docker", "image")), process)
        self.interrupt(process)
        return self.calls("vllm")

    def test_mp(self) -> None:
        process = self.start("exec " + commands_in("vllm")[0])
        self.wait_until(lambda: len(self.calls("vllm")) == 2, process)
        self.interrupt(process)
        for rank, node in enumerate(PAIR):
            self.assertEqual(self.container_on(node).mounts()["/root/.cache/huggingface"],
                             (str(self.root / node / "home/.cache/huggingface"), False))
            [vllm] = self.calls("vllm", node=node)
            self.assert_has(vllm.variables, {**PLUGIN, **MANAGEMENT, "VLLM_HOST_IP": ADDRESSES[node]})
            self.assertEqual(" ".join(vllm.arguments),
                             f"serve {MODEL} --distributed-executor-backend mp --nnodes 2 "
                             f"--node-rank {rank} --master-addr {HEAD}{' --headless' * rank} "
                             "--tensor-parallel-size 2 --gpu-memory-utilization 0.8")

    def test_ray(self) -> None:
        process = self.start("exec " + commands_in("vllm")[1])
        self.wait_until(lambda: self.calls("vllm") and self.calls("ray", "start", "spark-b"), process)
        self.interrupt(process)
        for node in PAIR:
            self.container_on(node)
            [ray] = self.calls("ray", "start", node)
            self.assert_has(ray.variables, {**PLUGIN, **MANAGEMENT, "VLLM_HOST_IP": ADDRESSES[node]})
            self.assertEqual(ray.values("--node-ip-address"), [ADDRESSES[node]])
            self.assertEqual("--head" in ray.arguments, node == "spark-a")
            self.assertEqual(ray.values("--address"), [] if node == "spark-a" else [f"{HEAD}:6379"])
        self.assertEqual([call.arguments[0] for call in self.calls("ray", node="spark-b")], ["status", "start"])
        [vllm] = self.calls("vllm")
        self.assert_has(vllm.variables, {**PLUGIN, **MANAGEMENT, "NODE": "spark-a", "RAY_ADDRESS": f"{HEAD}:6379"})
        self.assertEqual(" ".join(vllm.arguments), f"serve {MODEL} --distributed-executor-backend ray "
                         "--tensor-parallel-size 2 --gpu-memory-utilization 0.8")
        self.assertEqual(self.calls("pip"), [])

    def test_four_hosts_run_four_ranks(self) -> None:
        self.make_host("spark-d", "192.168.1.13")
        for backend, options, tensor in [
                ("mp", "--pipeline-parallel-size 2", "2"),
                ("ray", "--pipeline-parallel-size=2", "2"),
                ("ray", "--pipeline_parallel_size 4", "1"),
                ("ray", "--pipeline-parallel 2", "2"),
                ("ray", "-pp 4 -pp=2", "2"),
                ("ray", "-pp 2 --data_parallel_size=2 --data-parallel-size-local 1", "1"),
                ("ray", "-tp 1 -pp 3", "1")]:
            with self.subTest(options):
                for vllm in self.serve(["--backend", backend, *ADDRESSES, "spark-d", "--", MODEL, *options.split()],
                                       4 if backend == "mp" else 1):
                    self.assertEqual(vllm.values("--tensor-parallel-size"), [tensor])
                    self.assertEqual(vllm.values("--nnodes"), ["4"] if backend == "mp" else [])
                    self.assertTrue(" ".join(vllm.arguments).endswith(options))

    def test_one_wired_host_and_one_on_wifi(self) -> None:
        (self.root / "spark-a/wlP9s9").write_text("192.168.1.20")
        (self.root / "spark-b/enP7s7").rename(self.root / "spark-b/wlP9s9")
        self.assertEqual({vllm.values("--master-addr")[0] for vllm in self.serve([*PAIR, "--", MODEL])}, {HEAD})
        for node, interface in zip(PAIR, ["enP7s7", "wlP9s9"]):
            self.assert_has(self.calls("vllm", node=node)[0].variables, {
                "VLLM_HOST_IP": ADDRESSES[node], "GLOO_SOCKET_IFNAME": interface,
                "NCCL_SOCKET_IFNAME": "enP7s7,wlP9s9"})

        for vllm in self.serve(["--interface", "wlP9s9", *PAIR, "--", MODEL]):
            self.assertEqual(vllm.values("--master-addr"), ["192.168.1.20"])
            self.assert_has(vllm.variables, dict.fromkeys(MANAGEMENT, "wlP9s9"))
        self.assertIn("spark-b has no IPv4 address on enP7s7;",
                      self.complete(["vllm/serve", "--interface", "enP7s7", *PAIR, "--", MODEL], 1))

    def test_hf_home_is_the_hosts_own_or_else_the_callers(self) -> None:
        callers, own = self.root / "work/my models", self.root / "spark-c/models"
        (self.root / "spark-c/profile").write_text(f"HF_HOME={own}\n")
        self.serve([*ADDRESSES, "--", MODEL], 3, HF_HOME="my models")
        for node, folder in zip(ADDRESSES, [callers, callers, own]):
            self.assertEqual(self.container_on(node).mounts()["/root/.cache/huggingface"], (str(folder), False))
            self.assertTrue(folder.is_dir())

    def test_hf_token_reaches_every_node_and_no_command_line(self) -> None:
        token = "hf_made-up\\ $token"
        self.hook("spark-b", "ray", ': >"$CLUSTER/joined"')
        self.hook("spark-a", "ray", "until [[ -e $CLUSTER/joined ]]; do sleep .02; done")
        for backend, program, servers in ("mp", "vllm", 2), ("ray", "ray", 1):
            self.serve(["--backend", backend, *PAIR, "--", MODEL], servers, HF_TOKEN=token)
            for node in PAIR:
                self.assertEqual(self.calls(program, node=node)[0].variables.get("HF_TOKEN"), token)
            self.assertEqual([call for call in self.calls() if "hf_made" in str(call.arguments)], [])
        for vllm in self.serve([*PAIR, "--", MODEL]):
            self.assertNotIn("HF_TOKEN", vllm.variables)

    def test_the_default_image_has_no_nccl_that_we_warn_about(self) -> None:
        # examples/vllm/README.md gives the evidence. A new default needs a row here.
        releases = {"nvcr.io/nvidia/vllm:26.05-py3": "2.30.4", "nvcr.io/nvidia/vllm:26.08-py3": "2.30.7"}
        table = (EXAMPLES.parent / "settings/nccl_faults.cc").read_text()
        faulty = [".".join(parts) for parts in re.findall(r"\{\{(\d+), (\d+), (\d+)\}", table)]
        self.assertTrue(faulty)
        self.serve([*PAIR, "--", MODEL])
        [image] = self.calls("docker", "image")[0].values("inspect")
        self.assertNotIn(releases[image], faulty)
        self.assertIn(f"`{image}`", (EXAMPLES / "vllm/README.md").read_text())

    def test_ray_is_installed_where_the_image_lacks_it(self) -> None:
        (self.root / "bin/ray").unlink()
        self.hook("spark-a", "pip", "exec sleep 60")
        self.hook("spark-b", "pip", "exit 9")
        self.complete(["vllm/serve", "--backend", "ray", *PAIR, "--", MODEL], 9)
        self.assertIn("ray[default]", self.calls("pip", "install", "spark-b")[0].arguments)

    def test_a_failure_on_one_node_stops_the_other(self) -> None:
        self.hook("spark-b", "vllm", "echo out of memory; exit 3")
        output = self.complete(["vllm/serve", *PAIR, "--", MODEL], 3)
        self.assertIn("spark-b: out of memory", output)
        self.assertIn("spark-b ended with status 3", output)

    def test_containers_do_not_outlive_a_killed_launcher(self) -> None:
        process = self.start(["vllm/serve", *PAIR, "--", MODEL])
        self.wait_until(lambda: len(self.calls("vllm")) == 2, process)
        process.kill()
        self.finish(process, -signal.SIGKILL)


class Torchrun(LauncherTest):
    def test_the_check(self) -> None:
        self.complete(commands_in("torchrun")[0])
        script = (EXAMPLES / "torchrun/check.py").read_text().rstrip()
        compile(script, "check.py", "exec")
        for rank, node in enumerate(PAIR):
            self.container_on(node)
            [torchrun] = self.calls("torchrun", node=node)
            self.assert_has(torchrun.variables, {**PLUGIN, **MANAGEMENT})
            self.assertEqual(torchrun.arguments, [
                "--nnodes", "2", "--nproc-per-node", "1", "--node-rank", str(rank), "--master-addr", HEAD,
                "--local-addr", ADDRESSES[node], "--no-python", "python3", "-c", script])

    def test_a_folder(self) -> None:
        job = self.root / "spark-a/home/job"
        self.assertIn("has no folder", self.complete(commands_in("torchrun")[1], 1))
        job.mkdir()
        self.complete(commands_in("torchrun")[1])
        for node in PAIR:
            container = self.container_on(node)
            self.assertEqual([container.mounts()["/job"], container.values("--workdir")], [(str(job), False), ["/job"]])

    def test_text_reaches_three_nodes_unchanged(self) -> None:
        job = self.root / "my, \"job's\" $HOME"
        job.mkdir()
        for index, node in enumerate(ADDRESSES):
            (self.root / node / "wlP9s9").write_text(f"10.0.0.{index}")
        self.complete(["torchrun/launch", "--folder", str(job), "--interface", "wlP9s9", "-e", "NOTE=" + AWKWARD[4],
                       "-e", "NCCL_NET=IB", *ADDRESSES, "--", *AWKWARD])
        for node in ADDRESSES:
            [torchrun] = self.calls("torchrun", node=node)
            self.assertEqual(torchrun.arguments[10:], AWKWARD)
            self.assertEqual([torchrun.values("--nnodes"), torchrun.values("--master-addr")], [["3"], ["10.0.0.0"]])
            self.assert_has(torchrun.variables, {"NOTE": AWKWARD[4], "NCCL_NET": "IB", "GLOO_SOCKET_IFNAME": "wlP9s9"})
            self.assertEqual(self.calls("docker", "run", node)[0].mounts()["/job"][0], str(job))

    def test_a_variable_that_bash_keeps_read_only_does_not_stall_the_container(self) -> None:
        self.complete(["torchrun/launch", "-e", "UID=1000", *PAIR, "--", "train.py"])
        self.assertEqual(len(self.calls("torchrun")), 2)

    def test_a_node_outlasts_one_that_has_ended_and_left_its_input_non_blocking(self) -> None:
        self.hook("spark-b", "docker", '[[ $1 != run ]] || { dd iflag=nonblock count=0; : >"$CLUSTER/set"; exit; }')
        self.hook("spark-a", "docker",
                  '[[ $1 != run ]] || for _ in {1..999}; do [[ -e $CLUSTER/set ]] || sleep .02; done')
        self.hook("spark-a", "torchrun", "sleep 0.1; echo done")
        self.assertIn("spark-a: done", self.complete(["torchrun/launch", *PAIR, "--", "train.py"]))


class Refusals(LauncherTest):
    def test_a_bad_command_line_calls_nothing(self) -> None:
        model = ["--", MODEL]
        for arguments, reason in [
                (["spark-a", *model], "two hosts or more"),
                (["spark-a", "spark-a", *model], "named twice"),
                (["spark-a", "-spark-b", *model], "is not an option"),
                (["spark-a", "spark-b; uname", *model], "is not a host name"),
                (["spark-a", "me@spark-b", *model], "~/.ssh/config"),
                ([*(f"spark-{number}" for number in range(65)), *model], "at most 64"),
                (["--interface", "a b", *PAIR, *model], "not the name of an interface"),
                (["--image", "-it", *PAIR, *model], "not the name of an image"),
                (["--backend", "mpi", *PAIR, *model], "mp or ray"),
                (["-e", "HF_TOKEN", *PAIR, *model], "NAME=VALUE, not"),
                ([*ADDRESSES, *model, "-pp", "2"], "3 hosts cannot be split into 2 equal groups"),
                ([*PAIR, *model, "-pp", "0"], "-pp takes a number"),
                ([*PAIR, *model, "-dp=two"], "-dp takes a number"),
                ([*PAIR, *model, "-tp"], "-tp takes a number"),
                ([*PAIR, "--image"], "lacks its value"),
                (PAIR, "name the model")]:
            with self.subTest(reason):
                self.assertIn(reason, self.complete(["vllm/serve", *arguments], 2))
        self.assertEqual(self.calls(), [])

    def test_a_host_that_is_not_ready_keeps_every_container_from_starting(self) -> None:
        for program, hook, reason in [
                ("ip", "exit 1", "spark-b has no IPv4 address on enP7s7"),
                ("ip", f"echo 2: enP7s7 inet {HEAD}/24; exit", "already named"),
                ("spark-net", "exit 127", "install spark-net there"),
                ("docker", "exit 1", "Docker on spark-b cannot get")]:
            with self.subTest(reason):
                self.hook("spark-b", program, hook)
                self.assertIn(reason, self.complete(["vllm/serve", *PAIR, "--", MODEL], 1))
                self.hook("spark-b", program, "")
        self.assertIn("cannot log in to spark-z", self.complete(["vllm/serve", "spark-a", "spark-z", "--", MODEL], 1))
        self.assertEqual(len(self.calls("docker", "pull", "spark-b")), 1)
        self.assertEqual(self.calls("docker", "run"), [])


if __name__ == "__main__":
    unittest.main()
