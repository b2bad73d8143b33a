"""deploy/, checked by each format's own tool, and its commands run where that needs no engine."""

import importlib.util
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import isac_dist as isac
from tests.support import contents
from tests.tools import require

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
PATH = os.pathsep.join(
    map(str, [Path(sys.executable).parent, DEPLOY, ROOT / ".tools/node_modules/.bin", os.environ["PATH"]])
)
SECRETS = {"RAY_AUTH_TOKEN": "a-token", "PGPASSWORD": "a/p@ssword"}

pytestmark = pytest.mark.posix


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def run(*command, **settings):
    environment = {key: value for key, value in os.environ.items() if key not in SECRETS}
    return subprocess.run(
        command, env=environment | {"PATH": PATH} | settings, capture_output=True, text=True
    )


def ray_start_options(command):
    """As Ray's own parser reads them. It raises at an option that it does not know."""
    from ray.scripts.scripts import start

    words = shlex.split(command) if isinstance(command, str) else command
    assert words[:2] == ["ray", "start"]
    return start.make_context("start", words[2:]).params


def test_the_dockerfile_is_valid_and_ends_without_root_under_an_init():
    require(shutil.which("dockerfile-utils", path=PATH), "npm's dockerfile-utils")
    linted = run("dockerfile-utils", "lint", "--json", DEPLOY / "Dockerfile")
    assert linted.returncode == 0 and json.loads(linted.stdout) == []
    last = dict(line.partition(" ")[::2] for line in (DEPLOY / "Dockerfile").read_text().splitlines())
    assert int(last["USER"]) > 0 and json.loads(last["ENTRYPOINT"])[0] == "tini"


@pytest.mark.parametrize("symlinks", [True, False])
def test_what_enters_the_image_builds_the_whole_package(symlinks):
    if not os.environ.get("CI"):
        pytest.skip("it downloads the build backend, so only CI runs it")
    rules = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    kept = [rule[1:] for rule in rules if rule.startswith("!")]
    pack = "tar", "--exclude=__pycache__", "-cf", Path("context.tar").absolute()  # Other tests write there.
    subprocess.run([*pack, *kept], cwd=ROOT, check=True)
    shutil.unpack_archive("context.tar", "context")
    for folder in () if symlinks else ("actors", "storage"):  # As Git for Windows checks them out.
        Path("context/isac_dist", folder).unlink()
        Path("context/isac_dist", folder).write_text(f"../{folder}")
    built = run("uv", "build", "--out-dir=dist", "context")  # By way of the source archive.
    assert built.returncode == 0, built.stderr
    names = zipfile.ZipFile(next(Path("dist").glob("isac_dist-*.whl"))).namelist()
    files = (file for folder in ("actors", "storage", "isac_dist") for file in (ROOT / folder).rglob("*.py"))
    expected = {
        f"isac_dist/{file.relative_to(ROOT)}".replace("isac_dist/isac_dist", "isac_dist") for file in files
    }
    assert {name for name in names if "dist-info" not in name} == {
        *expected,
        "isac_dist/__init__.pyi",
        "isac_dist/py.typed",
    }


def test_compose_needs_its_secrets_and_publishes_on_loopback_only():
    require(shutil.which("docker-compose", path=PATH), "docker-compose")
    command = "docker-compose", "-f", DEPLOY / "compose.yaml", "config"
    for name, secret in SECRETS.items():
        assert "set it to a long random text" in run(*command, **{name: secret}).stderr
    resolved = run(*command, **SECRETS)
    assert resolved.returncode == 0, resolved.stderr
    services = yaml.safe_load(resolved.stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 2 and all("127.0.0.1" in str(port) for port in ports)
    head, worker = (ray_start_options(services[name]["command"]) for name in ("head", "worker"))
    assert head["head"] and worker["address"] == f"head:{head['port']}" and worker["num_cpus"] == 2
    assert services["worker"]["environment"].items() >= (SECRETS | {"RAY_AUTH_MODE": "token"}).items()


def test_the_rayjobs_pods_fit_kubernetes_schema():
    require(importlib.util.find_spec("kubernetes_validate"), "kubernetes-validate")
    from kubernetes_validate import utils

    cluster = load("rayjob.yaml")["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, **group["template"]}
        utils.validate(pod, utils.latest_version(), strict=True)
        ray_start_options(["ray", "start", *(f"--{k}={v}" for k, v in group["rayStartParams"].items())])
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "requirements.lock").read_text()


def test_rays_autoscaler_reads_the_rayjob_as_a_group_that_can_grow_to_its_workers():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    job = load("rayjob.yaml")["spec"]
    cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": job["rayClusterSpec"]}
    group = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]["simulators"]
    words = job["entrypoint"].split()
    workers = int(words[words.index("--workers") + 1])
    assert job["rayClusterSpec"]["enableInTreeAutoscaling"]
    assert group["min_workers"] < workers / group["resources"]["CPU"] < group["max_workers"]


def test_the_rayjobs_entrypoint_starts_and_then_resumes():
    entrypoint = load("rayjob.yaml")["spec"]["entrypoint"].replace(
        "--workers 64 --address auto", "--workers 0"
    )
    entrypoint = entrypoint.replace(" queue ", " isac_dist.problems.queue:queue --fresh 0 ")  # As one's own.
    for iterations in ("2", "4"):
        container = {"ISAC_STORE": "isac.db", "XDG_DATA_HOME": str(Path(iterations).absolute())}
        done = run("bash", "-c", entrypoint.replace("200", iterations), **container)
        assert done.returncode == 0, done.stderr
    isac.optimize("queue", name="whole", algorithm="isac", lag=1, iterations=4, workers=0, fresh=0)
    assert contents("demo") == contents("whole")


def test_the_launcher_file_fits_rays_schema():
    import jsonschema
    import ray

    config = load("launcher.yaml")
    jsonschema.validate(config, json.loads(Path(ray.__path__[0], "autoscaler/ray-schema.json").read_text()))
    starts = [config[f"{node}_start_ray_commands"][-1].partition("; ") for node in ("head", "worker")]
    assert [limit for limit, _, _ in starts] == ["ulimit -n 65536"] * 2
    assert f"--python {(ROOT / '.python-version').read_text().strip()} " in " ".join(config["setup_commands"])
    head, worker = (ray_start_options(command) for _, _, command in starts)
    assert head["dashboard_host"] == "127.0.0.1" and worker["address"].endswith(f":{head['port']}")
