"""The model directory: its manifest, its generations, and who may touch them when."""

import contextlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from oocw2v.base import system
from oocw2v.base.disk import sync, write_json, writing
from oocw2v.errors import InputTypeError, NotFoundError, StoreError, keep_verbatim
from oocw2v.store.records import Generation, files_in

FORMAT = 1
KEPT_GENERATIONS = 2
_OURS = re.compile(r"([\w-]+-)?[0-9a-f]{16}\.(npy|h5|json|json\.tmp)")  # nothing else is deleted


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputTypeError(
                f"the model's directory comes first, then the corpus; not a {type(path).__name__}"
            )
        self.path = Path(path).expanduser()
        self.root = root = self.path.absolute()  # the caller may change directory later
        keep_verbatim(self.path, root)
        self._manifest = root / "manifest.json"
        self._lock = root / "lock"
        self._generations = root / "generations"
        self.data = root / "data"
        self.work = root / "work"
        self._checkpoint = self.work / "checkpoint.json"
        self._unsynced: list[Path] = []

    def exists(self) -> bool:
        return self._manifest.is_file()

    def generations(self) -> list[str]:
        """The names of the kept generations, oldest first."""
        if not self.exists():
            problem = "is not a model directory" if self.path.exists() else "does not exist"
            raise NotFoundError(f"{self.path} {problem}; `oocw2v train` makes a model")
        manifest = _read_json(self._manifest)
        if not isinstance(manifest.get("oocw2v_format"), int) or "generations" not in manifest:
            raise StoreError(f"{self._manifest} does not belong to an oocw2v model")
        if manifest["oocw2v_format"] > FORMAT:
            raise StoreError(
                f"{self.path} is in format {manifest['oocw2v_format']} and this oocw2v reads up to "
                f"format {FORMAT}; upgrade oocw2v"
            )
        return list(manifest["generations"])

    def generation(self, name: str) -> Generation:
        generation: Any = _read_json(self._generations / name)
        if not generation.keys() >= Generation.__required_keys__:
            raise StoreError(f"{self._generations / name} is damaged: entries are missing")
        return generation  # type: ignore[no-any-return]

    def pin(self, which: int | str = 0) -> tuple[str, IO[bytes]]:
        """A generation's name and a lock that, until closed, keeps its files from being deleted.

        `which` is a name, or how many generations to go back.
        """
        while True:
            names = self.generations()
            if isinstance(which, int) and len(names) <= which:
                raise NotFoundError(self._why_no_generation(len(names)))
            path = self._generations / (names[-1 - which] if isinstance(which, int) else which)
            with contextlib.suppress(FileNotFoundError):
                lock = path.open("rb")
                if system.try_lock(lock.fileno(), shared=True) and path.exists():
                    return path.name, lock
                lock.close()
            if names == self.generations():  # else a writer has just replaced it
                has_fallback = names[1:] == [path.name]
                cure = "; if a sync does not bring it, `oocw2v rollback`" if has_fallback else ""
                raise StoreError(f"{self.path} is damaged: {path} is missing{cure}")

    def _why_no_generation(self, kept: int) -> str:
        if kept:
            return f"{self.path} keeps no generation before its present one"
        if self._checkpoint.exists():
            return f"{self.path} is not finished; carry on with `oocw2v resume {self.path}`"
        return f"{self.path} holds no vectors; `oocw2v train` makes them"

    def checkpoint(self) -> dict[str, Any] | None:
        with contextlib.suppress(NotFoundError):
            state = _read_json(self._checkpoint, "Drop the run with `oocw2v clean --unfinished`")
            # A kill between publishing and tidying leaves the checkpoint of a finished run.
            if f"{state.get('run')}.json" not in self.generations():
                return state
        return None

    @contextlib.contextmanager
    def writer(self, *, create: bool = False) -> Iterator[None]:
        """Be the one process that may change this model."""
        if self.exists() or not create:
            self.generations()
        else:
            self._make_directory()
        with writing(self._lock):
            lock = self._lock.open("ab")
        with lock, system.sole_lock(lock.fileno()) as granted:
            if not granted:
                raise StoreError(
                    f"another process is writing to {self.path}; wait for it to end, or stop it"
                )
            if not self.exists():
                self._name_generations([])
            with writing(self.path):
                self._generations.mkdir(exist_ok=True)
                self.data.mkdir(exist_ok=True)
            yield

    def _make_directory(self) -> None:
        ours = {"lock", "manifest.json.tmp", ".DS_Store"}
        if self.path.exists() and (
            not self.path.is_dir() or any(entry.name not in ours for entry in self.path.iterdir())
        ):
            raise StoreError(
                f"{self.path} exists and is not an oocw2v model. The model directory comes first, "
                "then the corpus; give it a new name or an empty folder"
            )
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)

    # Only the writer may call the rest.

    def new_file(self, kind: str, suffix: str) -> Path:
        """A path in data/. The file becomes durable with the next checkpoint or generation."""
        self._unsynced.append(self.data / f"{kind}-{secrets.token_hex(8)}{suffix}")
        return self._unsynced[-1]

    def replace_files(self, old: Any, new: Any) -> None:
        """Take on the files in `new`, made by another process; delete those only `old` needed."""
        gone, came = (
            {self.data / record["file"] for record in files_in(each)} for each in (old, new)
        )
        for path in (gone - came) & set(self._unsynced):
            path.unlink(missing_ok=True)
        self._unsynced = [path for path in self._unsynced if path not in gone - came]
        self._unsynced += came - gone

    def write_checkpoint(self, state: dict[str, Any]) -> None:
        self._sync_data()
        write_json(self._checkpoint, state)
        sync(self.work.parent)
        self.sweep()

    def abandon_unsaved(self) -> None:
        """Free the disk that files made since the last checkpoint take."""
        self._unsynced.clear()
        self.sweep()

    def drop_checkpoint(self) -> None:
        with contextlib.suppress(NotFoundError, StoreError, KeyError):
            state = _read_json(self._checkpoint)
            if Path(state["scratch"]).name == f"oocw2v-{state['run']}":
                shutil.rmtree(state["scratch"], ignore_errors=True)
        self._checkpoint.unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)
        self.abandon_unsaved()

    def publish(self, run: str, generation: Generation) -> None:
        self._sync_data()
        write_json(self._generations / f"{run}.json", generation)
        self._name_generations([*self.generations(), f"{run}.json"][-KEPT_GENERATIONS:])
        self.drop_checkpoint()

    def keep_only(self, names: list[str]) -> None:
        self._name_generations(names)
        self.sweep()

    def remove_if_empty(self) -> None:
        if not self.generations() and not self._checkpoint.exists():
            with contextlib.suppress(OSError):
                self._generations.rmdir()
                self.data.rmdir()
                self._manifest.unlink()
                self._lock.unlink()
                self._manifest.parent.rmdir()

    def sweep(self) -> None:
        """Delete the files that no kept generation, reader or checkpoint needs."""
        kept = self.generations()
        for path in self._generations.iterdir():
            if path.name not in kept and _OURS.fullmatch(path.name):
                with path.open("r+b") as file:
                    if system.try_lock(file.fileno(), shared=False):
                        path.unlink()
        try:
            names = {
                *kept,
                *filter(_OURS.fullmatch, (p.name for p in self._generations.glob("*.json"))),
            }
            users = [self.checkpoint(), *map(self.generation, names)]
        except (StoreError, NotFoundError):
            return  # what a damaged generation needs is unknown, and it may yet be mended
        needed = {record["file"] for record in files_in(users)}
        for path in self.data.iterdir():
            if path.name not in needed and _OURS.fullmatch(path.name):
                path.unlink(missing_ok=True)

    def _sync_data(self) -> None:
        paths, self._unsynced = self._unsynced, []
        for path in [*paths, self.data] if paths else []:
            sync(path)

    def _name_generations(self, names: list[str]) -> None:
        write_json(self._manifest, {"oocw2v_format": FORMAT, "generations": names})


def _read_json(path: Path, cure: str = "Restore it from a copy") -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise NotFoundError(f"{path} is missing") from None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from error
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise StoreError(f"{path} is damaged: it is not whole JSON. {cure}")
    return value
