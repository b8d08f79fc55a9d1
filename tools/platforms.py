"""From x86-64 Linux, test this checkout on Windows under Wine, or on ARM under qemu-user.

It needs micromamba, uv and binutils, and Debian's wine64 or qemu-user. The first run fills FOLDER
with that system's Python and libraries. Names of checks, or of test files, choose among the checks.

Example: python tools/platforms.py windows /var/tmp/windows
Example: python tools/platforms.py arm /var/tmp/arm example moving test_search.py
"""

import argparse
import filecmp
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.11"
SMALL = ["--dim=8", "--window=2", "--min-count=1", "--epochs=2", "--threads=1"]


class System:
    """Runs Python. This one is the machine's own."""

    def __init__(self) -> None:
        self.python, self.source, self.env = [sys.executable], ROOT, dict(os.environ)

    def call(self, *command: object, cwd: Path | None = None, status: int | None = 0) -> str:
        """Through pipes, as Wine cannot hand Python a plain file for a stream."""
        words = list(map(str, command))
        done = subprocess.run(words, cwd=cwd, env=self.env, input=b"", capture_output=True)
        output, messages = (each.decode(errors="replace") for each in (done.stdout, done.stderr))
        if status not in (None, done.returncode):
            sys.exit(f"{shlex.join(words)} ended with {done.returncode}:\n{output}{messages}")
        return output

    def oocw2v(self, *words: object, cwd: Path, status: int = 0) -> str:
        return self.call(*self.python, "-m", "oocw2v", *words, cwd=cwd, status=status)


class Guest(System):
    """Another system. It has a copy of the checkout, so that no cache is shared."""

    checks: tuple[str, ...]

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.env.pop("PYTHONPATH", None)
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling at each start costs memory
        self.folder, self.home, self.source = folder, folder / "python", folder / "source"

    def prepare(self) -> None:
        for name in self.call(
            "git", "ls-files", "-co", "--exclude-standard", cwd=ROOT
        ).splitlines():
            (copy := self.source / name).parent.mkdir(parents=True, exist_ok=True)
            if not (copy.exists() and filecmp.cmp(ROOT / name, copy)):
                shutil.copy2(ROOT / name, copy)
        if not (self.folder / "installed").exists():
            self.install()
            (self.folder / "installed").touch()

    def install(self) -> None:
        raise NotImplementedError

    def run_script(self, commands: str, cwd: Path) -> str:
        raise NotImplementedError

    def _conda(self, platform: str, *packages: str) -> None:
        create = ["micromamba", "create", "--yes", "--prefix", self.home, "--platform", platform]
        self.call(*create, "--channel", "conda-forge", f"python={PYTHON}", *packages)

    def _wheels(self, platform: str, target: Path, *wanted: object) -> None:
        install = ["uv", "pip", "install", "--python", sys.executable, "--target", target]
        system = ["--python-platform", platform, "--python-version", PYTHON]
        self.call(*install, *system, *wanted, cwd=self.source)


class Windows(Guest):
    checks = "example", "paged", "kill", "reader", "moving", "suite"
    WINE = "/usr/lib/wine/wine64"  # Debian's `wine` complains of its 32-bit half at every start

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.python = [self.WINE, str(self.home / "python.exe")]
        programs = [self.home, self.home / "Scripts", self.home / "Library/bin"]
        self.env |= {
            "WINEPREFIX": str(folder / "prefix"),
            "WINEPATH": ";".join(f"Z:{path}".replace("/", "\\") for path in programs),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",  # numpy needs Microsoft's C library
            "KMP_AFFINITY": "disabled",  # PyTorch's OpenMP would make a call that Wine lacks
            "LC_ALL": "C.UTF-8",  # for the names of files; the code page is still 1252
        }

    def install(self) -> None:
        self._conda("win-64")
        shutil.rmtree(self.home / "lib")  # Wine would take it for Lib
        wanted = ["-r", "pyproject.toml", "--extra=dev", "--extra=torch", "pip", "editables"]
        self._wheels("windows", self.home / "Lib/site-packages", *wanted)
        self._align_libraries()
        # Rust's libraries want a DLL that Wine 8 lacks. Its one function has an older name.
        definition = self.folder / "bcryptprimitives.def"
        definition.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        library = self.home / "bcryptprimitives.dll"
        self.call("ld", "-m", "i386pep", "--shared", "--entry=0", "-o", library, definition)
        shutil.copy(ROOT / "tools/wine_startup.py", self.home / "Lib/sitecustomize.py")
        self.call(self.WINE, "winecfg", "-v", "win10")
        offline = ["--no-index", "--no-deps", "--no-build-isolation"]
        self.call(*self.python, "-m", "pip", "install", *offline, "-e", ".", cwd=self.source)

    def _align_libraries(self) -> None:
        """So that Wine, like Windows, loads only the pages that are used.

        It reads an unaligned library whole, and LLVM's is 120 MB. ucrtbase does not survive this.
        """
        large = [each for each in self.home.rglob("*.dll") if each.stat().st_size > 1 << 20]
        for library in [*large, *self.home.rglob("*.pyd")]:
            if library.name != "ucrtbase.dll":
                self.call("objcopy", "--file-alignment=4096", library, aligned := f"{library}.new")
                Path(aligned).replace(library)  # it may be a link into a cache

    def run_script(self, commands: str, cwd: Path) -> str:
        lines = [f"{line}\nif errorlevel 1 exit 1\n" for line in commands.splitlines()]
        (cwd / "example.bat").write_text("".join(lines), newline="\r\n")
        return self.call(self.WINE, "cmd", "/c", "example.bat", cwd=cwd)


class Arm(Guest):
    checks = "example", "conformance", "moving"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        libraries = self.home / "aarch64-conda-linux-gnu/sysroot"
        # A processor with no SVE, like Apple's. qemu's default has it, and emulates it slowly.
        emulator = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(libraries)]
        self.python = [*emulator, str(self.home / "bin/python")]
        self.env["LD_LIBRARY_PATH"] = str(self.home / "lib")

    def install(self) -> None:
        self._conda("linux-aarch64", "sysroot_linux-aarch64=2.28", "libstdcxx")
        packages = self.home / f"lib/python{PYTHON}/site-packages"
        tests = ["pytest", "pytest-xdist", "hypothesis"]
        self._wheels("aarch64-manylinux_2_28", packages, "-e", ".", *tests)

    def run_script(self, commands: str, cwd: Path) -> str:
        python = shlex.join(self.python)
        programs = f'python() {{ {python} "$@"; }}; oocw2v() {{ python -m oocw2v "$@"; }}\n'
        return self.call("sh", "-exc", programs + commands, cwd=cwd)


def write_text(path: Path, keys: int, tokens: int, seed: int = 0) -> None:
    """Each key once, and then more by Zipf's law."""
    chance = random.Random(seed)
    ids = [*range(keys), *(int(keys ** chance.random()) for _ in range(tokens))]
    lines = (" ".join(f"é{each}" for each in ids[at : at + 20]) for at in range(0, len(ids), 20))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), "utf-8")


def example(guest: Guest, work: Path) -> str:
    """The README's commands, in the system's own shell, and then its Python."""
    blocks = re.findall(
        r"^```(sh|python)\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M
    )
    shown = guest.run_script("".join(code for kind, code in blocks if kind == "sh"), work)
    (work / "example.py").write_text("".join(code for kind, code in blocks if kind == "python"))
    return shown + guest.call(*guest.python, "example.py", cwd=work)


def paged(guest: Guest, work: Path) -> str:
    """Weights that do not fit."""
    write_text(work / "text", 500_000, 1_000_000)
    train = ["train", "m", "text", "--min-count=1", "--epochs=1", "--memory=320M", "--json"]
    measuring = [guest.source / "tools/measure.py", "python", "-m", "oocw2v", *train]
    measured = json.loads(guest.call(*guest.python, *measuring, cwd=work))
    guest.oocw2v("verify", "m", cwd=work)
    assert json.loads(measured["output"])["pages"] > 1 and measured["peak_mib"] <= 320, measured
    return f"381 MiB of weights trained in {measured['peak_mib']:.0f} of 320 MiB"


def kill(guest: Guest, work: Path) -> str:
    write_text(work / "text", 20_000, 1_000_000)
    options = ["text", "--kills=10", "--", *SMALL, "--checkpoint-every=0.1s"]
    return guest.call(*guest.python, guest.source / "tools/kill.py", *options, cwd=work)


def reader(guest: Guest, _: Path) -> str:
    return tests(guest, "test_portability.py::test_updates_while_another_process_reads")


def moving(guest: Guest, work: Path) -> str:
    """Each way: a model is read, exported and updated, and a stopped run is finished."""
    for name, one, other in (("there", System(), guest), ("back", guest, System())):
        (folder := work / name).mkdir()
        for seed, text in enumerate(("texts/a.txt", "texts/more/b.txt", "c.txt", "d.txt")):
            write_text(folder / text, 300 + 100 * seed, 20_000, seed)
        one.oocw2v("train", "m", "texts", *SMALL, cwd=folder)
        one.oocw2v("update", "m", "c.txt", cwd=folder)
        files = {path: path.read_bytes() for path in folder.glob("m/**/*") if path.is_file()}
        for out in ("v.txt", "v.bin"):
            one.oocw2v("export", "m", f"one-{out}", cwd=folder)
            other.oocw2v("export", "m", f"other-{out}", cwd=folder)
            assert (folder / f"one-{out}").read_bytes() == (folder / f"other-{out}").read_bytes()
        other.oocw2v("update", "m", "texts", "c.txt", cwd=folder)  # it knows that it has read them
        assert all(path.read_bytes() == content for path, content in files.items())

        one.oocw2v("update", "m", "d.txt", "--max-time=0s", cwd=folder, status=75)
        other.oocw2v("update", "m", "d.txt", cwd=folder)
        one.oocw2v("verify", "m", cwd=folder)
        assert json.loads(one.oocw2v("info", "m", "--json", cwd=folder))["words"] == 600
    return "the same exports both ways, and each finished the other's update"


def conformance(guest: Guest, _: Path) -> str:
    return tests(guest, "test_backends.py::test_conformance")


def suite(guest: Guest, _: Path) -> str:
    """File by file, so that a crash costs only one."""
    for path in sorted(ROOT.glob("tests/test_*.py")):
        print(tests(guest, path.name), flush=True)
    return "done"


def tests(guest: Guest, *names: str) -> str:
    """What was skipped or failed, and the totals. The rest goes to a log."""
    pytest = [*guest.python, "-m", "pytest", "-q", "--tb=short", "--no-fold-skipped"]
    said = guest.call(*pytest, *(f"tests/{name}" for name in names), cwd=guest.source, status=None)
    name = names[0]
    (guest.folder / f"{name}.log").write_text(said)
    *lines, totals = said.splitlines() or [""]
    if not re.match(r"(\d+ (passed|skipped|warnings?),? )+in ", totals):
        failures.append(name)
    listed = [line for line in lines if line.startswith(("SKIPPED", "FAILED", "ERROR"))]
    without_cases = dict.fromkeys(re.sub(r"\[.*\]", "", line) for line in listed)
    return "\n".join([f"{' '.join(names)}: {totals}", *without_cases])


CHECKS = {
    each.__name__: each for each in (example, paged, kill, reader, moving, conformance, suite)
}
failures: list[str] = []

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["windows", "arm"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("checks", nargs="*", help=f"{', '.join(CHECKS)}, or test_NAME.py[::TEST]")
    parser.add_argument("--workers", type=int, default=0, help="for several test files under Wine")
    args = parser.parse_intermixed_args()
    chosen = {"windows": Windows, "arm": Arm}[args.system](args.folder.resolve())
    chosen.env["PYTEST_ADDOPTS"] = f"-n {args.workers}"
    chosen.prepare()
    files = [name for name in args.checks if name not in CHECKS]
    if files:
        print(tests(chosen, *files), flush=True)
    for check in filter(CHECKS.get, args.checks or chosen.checks):
        with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
            print(f"{check}: {CHECKS[check](chosen, Path(scratch).resolve())}", flush=True)
    if failures:
        sys.exit(f"failed: {', '.join(failures)}; the logs are in {args.folder}")
