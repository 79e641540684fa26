"""The default sandbox: what bubblewrap is told to show of this machine."""

import os
import shutil
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evaldsl.runtime.sandbox.jobs import Job, JobResult, SandboxFailure
from evaldsl.runtime.sandbox.processes import run_job
from evaldsl.runtime.sandbox.sandboxes import BASE_VARIABLES, Sandbox

WORKING_FOLDER = "/sandbox/work"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc may have passwords, such as that of a package index.
_SETTINGS = (
    "alternatives", "ca-certificates", "fonts", "group", "hosts", "java*", "ld.so.*", "localtime", "mime.types",
    "nsswitch.conf", "os-release", "passwd", "pki/ca-trust", "pki/tls/certs", "protocols", "services", "ssl/cert.pem",
    "ssl/certs", "ssl/openssl.cnf",
)  # fmt: skip
_OF_PYTHON = ("bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg")  # the environment may be the project's own folder
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# Without `--cap-drop`, root could make a mount writable again. When the first process ends, so do all the others.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1")


class _Mount(NamedTuple):
    path: Path  # inside the sandbox
    arguments: Sequence[str]


class Bubblewrap(Sandbox):
    how_to_start = (
        "install bubblewrap (`apt install bubblewrap`, or from conda-forge) and allow it user namespaces; or give the "
        'eval a wrapper, such as `sandbox: ["docker", "run", …]`; or, to run the code unprotected, `sandbox: false`'
    )
    how_to_show = 'install it in this Python environment or on the system, or name its folder in `reads: ["…"]`'

    def __init__(self, environment: Mapping[str, str], project: Path) -> None:
        self._program = shutil.which("bwrap", path=environment.get("PATH"))
        home = Path(os.path.realpath(environment.get("HOME", "/")))
        # A container often has its project in /usr/src.
        self._hidden = [folder for folder in (project, home) if _is_shared(folder) and folder.is_dir()]

    def run(self, job: Job) -> JobResult:
        if self._program is None:
            raise SandboxFailure("bubblewrap is not installed")
        if not Path("/proc/thread-self/children").exists():
            raise SandboxFailure("this system does not list a process's children, so they could not be limited")
        return run_job(job, [self._program, *self._arguments(job), "--"], _variables_of(job))

    def _arguments(self, job: Job) -> list[str]:
        temporary = job.folder.with_name("tmp")
        temporary.mkdir(exist_ok=True)
        mounts = [
            *_shared_mounts(),
            *(_Mount(folder, ["--tmpfs", str(folder)]) for folder in self._hidden),
            _Mount(Path("/proc"), ["--proc", "/proc"]),
            _Mount(Path("/dev"), ["--dev", "/dev"]),
            _mount("--bind", temporary, "/tmp"),
            _mount("--bind", temporary, "/dev/shm"),
            _mount("--bind", job.folder, WORKING_FOLDER),
            *(_mount("--ro-bind", path, f"{WORKING_FOLDER}/{name}") for name, path in job.given_files.items()),
        ]
        for path in job.reads:
            if not _is_shared(path) or any(map(path.is_relative_to, self._hidden)):
                mounts.append(_mount("--ro-bind", path, path))
        arguments = list(_ISOLATION)
        if job.has_network:
            arguments += ["--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"]
        for mount in sorted(mounts, key=lambda mount: len(mount.path.parts)):  # a mount hides the earlier ones in it
            arguments += mount.arguments
        for folder in ("/", "/dev", "/proc", *map(str, self._hidden)):
            arguments += ["--remount-ro", folder]
        return [*arguments, "--chdir", WORKING_FOLDER]


def _is_shared(path: Path) -> bool:
    return any(mount.path in path.parents for mount in _shared_mounts())


def _mount(option: str, source: Path, path: Path | str) -> _Mount:
    return _Mount(Path(path), [option, str(source), str(path)])


@cache
def _shared_mounts() -> tuple[_Mount, ...]:
    """The system's programs and the Python environment, read-only."""
    paths = [Path(path) for path in _SYSTEM]
    for pattern in _SETTINGS:
        paths += Path("/etc").glob(pattern)
    for prefix in (sys.prefix, sys.base_prefix):
        paths += [Path(prefix, name) for name in _OF_PYTHON]
    if site.ENABLE_USER_SITE:
        paths.append(Path(site.getusersitepackages()))
    paths += [folder for folder in _folders_on_the_way(Path(sys.executable)) if folder.name == "bin"]
    paths = [path for path in dict.fromkeys(paths) if path.exists()]
    return tuple(_mount("--ro-bind", path, path) for path in paths)


def _folders_on_the_way(program: Path) -> Iterator[Path]:
    """Yield the folder of each link that leads to a program, and then the program's own."""
    while program.is_symlink():
        yield program.parent
        program = Path(os.path.normpath(program.parent / program.readlink()))
    yield program.parent


def _variables_of(job: Job) -> dict[str, str]:
    folders = []
    for path in job.reads:
        folders += [path, path / "bin"] if path.is_dir() else [path.parent]
    search_path = [str(Path(sys.executable).parent), *map(str, folders), *_SYSTEM_PATH]
    variables = BASE_VARIABLES | {"PATH": ":".join(search_path), "HOME": "/tmp"}
    if site.ENABLE_USER_SITE:
        variables["PYTHONUSERBASE"] = site.getuserbase()
    return variables | dict(job.env)
