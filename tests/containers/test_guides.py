"""The commands of the guides, read from the pages and run as they stand, by organisations that swap only cards."""

import contextlib
import json
import re
import shlex
import shutil

import pytest

from tests import ROOT
from tests.containers.docker import Project, at_once, docker, network, shell, unique, wait_for

pytestmark = [pytest.mark.compose, pytest.mark.timeout(3600)]

INPUTS = {"acme": "--input 'x=[1,2,3]'", "beta": "--input 'y=[4,5,6]'", "gamma": ""}


def commands(page, heading):
    section = re.search(rf"^#+ {heading}\n(.*?)^##", (ROOT / "docs" / page).read_text(), re.S | re.M)[1]
    return [line for block in re.findall(r"```sh\n(.*?)```", section, re.S) for line in block.splitlines()]


def as_run_by(name, line):
    """The guides are written for acme."""
    swapped = re.sub(rf"acme|{name}", lambda word: name if word[0] == "acme" else "acme", line)
    return swapped.replace(INPUTS["acme"], INPUTS[name])


def test_three_organisations_get_from_nothing_to_a_computation_by_the_operators_guide(image):
    with network() as internet, contextlib.ExitStack() as stack:
        machines = {name: unique() for name in INPUTS}
        for name, machine in machines.items():
            stack.callback(docker, "rm", "--force", machine)
            place = ("--network", internet, "--network-alias", f"mpc.{name}.example", "--workdir", "/party")
            docker("run", "--detach", "--init", "--no-healthcheck", "--name", machine, *place, image, "sleep", "3600")
            docker("exec", machine, "cp", "/opt/triplemint/examples/dot.py", ".")

        def run(name, line):
            command = (
                "docker",
                "exec",
                machines[name],
                "sh",
                "-c",
                f"exec >>log 2>&1; {line}" if "&" in line else line,
            )
            if "doctor" in line:
                return wait_for(lambda: (done := shell(*command, check=False)).returncode == 0 and done.stdout)
            return shell(*command).stdout

        said = {}
        for line in commands("operations/deploying.md", "Deploy"):
            if "peers add" in line:
                for sender in machines:
                    card = docker("exec", machines[sender], "cat", f"{sender}/card.json")
                    for receiver in machines.keys() - {sender}:
                        docker("exec", "--interactive", machines[receiver], "tee", f"{sender}.json", input=card)
            said[line.split()[1]] = at_once(lambda name, line=line: run(name, as_run_by(name, line)), machines)

    assert len({re.search(r"\b[0-9a-f]{64}\b", text)[0] for text in (*said["peers"], *said["doctor"])}) == 1
    assert all(re.search(r"dot\W+32\b", text) for text in said["run"]), said["run"]


class Organisation(Project):
    """Its services are also on a network of the test's own, which stands for the published peer ports."""

    def __init__(self, name, path, internet):
        self.party, self.path = name, path / name
        (self.path / "work").mkdir(parents=True)
        shutil.copy(ROOT / "docker/party.yaml", self.path / "compose.yaml")
        names = {"node": [f"mpc.{name}.example"], "engine": [f"engine.{name}.example"], "cli": []}
        links = {
            "services": {s: {"networks": {"default": {}, "internet": {"aliases": names[s]}}} for s in names},
            "networks": {"internet": {"external": True, "name": internet}},
        }
        (self.path / "links.yaml").write_text(json.dumps(links))
        any_ports = {f"{service}{peer}_PORT": "" for service in ("NODE", "ENGINE") for peer in ("", "_PEER")}
        files = (self.path / "compose.yaml", self.path / "links.yaml")
        super().__init__(*files, **any_ports, TRIPLEMINT_PASSPHRASE="correct horse battery")

    def follow(self, line, **options):
        line = as_run_by(self.party, line).replace(" gamma.json", "").removeprefix("docker compose ")
        words, *redirection = re.split(r" ([<>]) ", line)
        if "setup" in words:
            words += f" --engine-host engine.{self.party}.example"
        given = (self.path / redirection[1]).read_bytes() if "<" in redirection else None
        done = self.compose(*shlex.split(words), text=False, input=given, **options)
        if ">" in redirection:
            (self.path / redirection[1]).write_bytes(done.stdout)
        return done


def test_a_real_partys_file_sets_up_joins_and_comes_back_from_a_backup(tmp_path):
    _, _, setup, add, up, doctor = commands("operations/containers.md", "One party of a real deployment")
    backup, restore, *again = commands("operations/containers.md", "Upkeep")
    with (
        network() as internet,
        Organisation("acme", tmp_path, internet) as acme,
        Organisation("beta", tmp_path, internet) as beta,
    ):
        at_once(lambda organisation: organisation.follow(setup), (acme, beta))
        shutil.copy(acme.path / "work/acme.json", beta.path / "work")
        shutil.copy(beta.path / "work/beta.json", acme.path / "work")
        at_once(lambda organisation: [organisation.follow(line) for line in (add, up)], (acme, beta))
        acme.wait_until_healthy()
        acme.follow(backup)
        acme.compose("down", "--volumes")

        for line in (restore, *again):
            acme.follow(line)
        acme.wait_until_healthy()
        beta.wait_until_healthy()
        acme.follow("docker compose run --rm cli jobs create --dir /party --count 10 --kind random --wait")
        assert b"warning" not in acme.follow(doctor).stdout
