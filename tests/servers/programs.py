"""Finds the programs and jars that the tests run, and fetches what is missing."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tests.servers.errors import UnavailableError

OLDEST_JAVA = 25
FETCH_TIMEOUT_S = 900


def java() -> Path:
    return _program(
        "java",
        wanted=f"Java {OLDEST_JAVA} or later",
        conda=f"openjdk>={OLDEST_JAVA}",
        apt="default-jre-headless",
        suits=_is_recent_java,
    )


def redis_server() -> Path:
    # Debian's redis-server package starts a daemon on port 6379. Its program is only a link to
    # redis-check-rdb of redis-tools, which is the server when it is called by the server's name.
    return _program(
        "redis-server",
        wanted="redis-server",
        conda="redis-server",
        apt="redis-tools",
        apt_program="redis-check-rdb",
    )


def nginx() -> Path:
    return _program("nginx", wanted="nginx", conda="nginx", apt="nginx-light")


def prometheus() -> Path:
    return _program("prometheus", wanted="Prometheus", conda="prometheus", apt="prometheus")


def systemd_analyze() -> Path:
    return _program("systemd-analyze", wanted="systemd-analyze", conda=None, apt="systemd")


def chromium() -> Path:
    others = map(shutil.which, ("chromium-browser", "google-chrome"))
    if installed := shutil.which("chromium") or next(filter(None, others), None):
        return Path(installed)
    return _program("chromium", wanted="Chromium", conda=None, apt="chromium")


def kafka_jars(version: str) -> Path:
    """Return the folder that holds the broker and its dependencies."""
    return _jars("Kafka", version, "brokers/pom.xml")


def hapi_jars(version: str) -> Path:
    return _jars("HAPI", version, "hapi/pom.xml")


def _jars(name: str, version: str, pom: str) -> Path:
    jars = _cache() / f"{name.lower()}-{version}"
    with FileLock(f"{jars}.lock"):
        if not jars.exists():
            maven = _program("mvn", wanted="Maven", conda="maven", apt="maven")
            # Renamed only when whole, so that an interrupted download is not taken for it.
            partial = Path(f"{jars}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            command = [
                *(str(maven), "--batch-mode", "--quiet"),
                *("--file", str(Path(__file__).parent / pom)),
                "dependency:copy-dependencies",
                "-DincludeScope=runtime",
                f"-D{name.lower()}.version={version}",
                f"-DoutputDirectory={partial}",
                f"-DmarkersDirectory={partial}",
            ]
            environment = os.environ | {"PATH": f"{java().parent}{os.pathsep}{os.environ['PATH']}"}
            if failure := _fetch(f"{name} {version}", command, environment):
                docker = ", or start Docker" if name == "Kafka" else ""
                raise UnavailableError(
                    f"Maven could not fetch {name}. Check its network settings{docker}.\n{failure}"
                )
            partial.rename(jars)
    return jars


def _cache() -> Path:
    return user_cache_path("triagewatch-tests", ensure_exists=True)


def _program(
    name: str,
    *,
    wanted: str,
    conda: str | None,
    apt: str,
    apt_program: str | None = None,
    suits: Callable[[Path], bool] = Path.exists,
) -> Path:
    prefix = _cache() / name
    fetched = prefix / "bin" / name

    def find() -> Path | None:
        found = (shutil.which(name), shutil.which(fetched))
        return next((Path(path) for path in found if path and suits(Path(path))), None)

    with FileLock(f"{prefix}.lock"):
        if program := find():
            return program
        failures = []
        client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if client and conda:
            shutil.rmtree(prefix, ignore_errors=True)
            command = [client, "create", "--yes", "--quiet", "--prefix", str(prefix)]
            command += ["--override-channels", "--channel", "conda-forge", conda]
            failures.append(_fetch(wanted, command))
        if not find() and shutil.which("apt-get") and os.geteuid() == 0:
            install = ["apt-get", "install", "--yes", "--no-install-recommends", apt]
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            failures.append(_fetch("the package lists", ["apt-get", "update"]))
            failures.append(_fetch(wanted, install, environment))
            if apt_program and (target := shutil.which(apt_program)):
                fetched.parent.mkdir(parents=True, exist_ok=True)
                fetched.unlink(missing_ok=True)
                fetched.symlink_to(target)
        if program := find():
            return program
    advice = f"Install {wanted}."
    if conda:
        advice = f"Install {wanted}, or micromamba so that it can be fetched, or start Docker."
    raise UnavailableError("\n".join([advice, *filter(None, failures)]))


def _fetch(what: str, command: list[str], environment: Mapping[str, str] | None = None) -> str:
    """Run a package client, and return why it failed or else an empty string."""
    client = Path(command[0]).name
    print(f"Fetching {what} with {client}...", file=sys.stderr)
    try:
        subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=FETCH_TIMEOUT_S,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return f"{client} did not finish in {FETCH_TIMEOUT_S} s"
    except subprocess.CalledProcessError as error:
        return f"{client} said: {(error.stdout + error.stderr).strip()[-1500:]}"
    return ""


def _is_recent_java(program: Path) -> bool:
    banner = subprocess.run([program, "-version"], capture_output=True, text=True).stderr
    major = re.search(r'version "(\d+)', banner)
    return major is not None and int(major[1]) >= OLDEST_JAVA
