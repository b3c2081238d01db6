"""Running `lathe`, which does all the work. So Python gets the command line's runs and messages."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from lathe import _progress, _rows
from lathe.errors import InvalidRequest, LatheError

BAD_INPUT = 2
#: Linux passes a program no longer one.
MAX_ARGUMENT_BYTES = 131_000


def binary() -> str:
    """The one that `LATHE_BINARY` names, else the wheel's own, else the first on the path."""
    own = (it for it in metadata.files("promptlathe") or [] if it.match("bin/lathe"))
    found = os.environ.get("LATHE_BINARY") or next((str(it.locate()) for it in own), None)
    found = found or shutil.which("lathe")
    if not found:
        raise LatheError(
            "this build has no `lathe` program; install a wheel, or put one on the path"
        )
    return found


@dataclass
class Output:
    status: int
    text: str
    error: str

    def json(self) -> Any:
        return json.loads(self.text)


@dataclass(frozen=True)
class Workspace:
    """Where commands run. A result keeps its own, whatever folder the program moves on to."""

    data_dir: str | os.PathLike[str] | None = None
    folder: Path = field(default_factory=Path.cwd)
    #: It shows warnings alone.
    is_quiet: bool = False

    def run(self, *arguments: object, job: str = "", scratch: Path | None = None) -> Output:
        """Raises unless the command has printed something, as it does of any run that has begun."""
        command = [binary(), *map(str, arguments), "--json", "--events"]
        command += ["--data-dir", os.fspath(self.data_dir)] if self.data_dir else []
        if max(len(argument.encode()) for argument in command) > MAX_ARGUMENT_BYTES:
            raise InvalidRequest(f"a row or a setting may have {MAX_ARGUMENT_BYTES:,} bytes here")
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            given.write(job.encode())
            given.seek(0)
            # In a session of its own it gets our one interrupt, and not the terminal's as well.
            with subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=given,
                stdout=printed,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                start_new_session=True,
            ) as process:
                error = _follow(process, f"{scratch}/" if scratch else "", self.is_quiet)
            printed.seek(0)
            output = Output(process.returncode, printed.read().decode(), error)
        if output.status == BAD_INPUT:
            raise InvalidRequest(error)
        if output.status and not output.text:
            raise LatheError(error or f"lathe ended with the status {output.status}")
        return output


def _follow(process: "subprocess.Popen[str]", scratch: str, is_quiet: bool) -> str:
    """Shows the command's events until it ends, and returns its errors."""
    progress, errors = _progress.start(), []

    def show_all() -> None:
        for line in process.stderr or []:
            try:
                event = json.loads(line)
                kind, text = event["event"], event["text"].replace(scratch, "")
            except (ValueError, KeyError, TypeError):
                kind, text = "log", line.rstrip()
            match kind:
                case "error":
                    errors.append(text)
                case "warning":
                    progress.line(f"warning: {text}")
                case _ if is_quiet:
                    pass
                case "progress":
                    progress.bar(text, event["done"], event["total"])
                case _:
                    progress.line(text)
        process.wait()

    try:
        show_all()
    except KeyboardInterrupt:
        # It keeps the calls in flight. A second interrupt drops them.
        process.send_signal(signal.SIGINT)
        show_all()
        raise
    finally:
        process.kill()
        progress.close()
    return "\n".join(dict.fromkeys(errors))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="lathe-") as folder:
        yield Path(folder)


def as_file(data: _rows.Data, path: Path) -> str:
    """The path of a file with these rows. They are written to `path` unless they have one."""
    if _rows.is_path(data):
        return os.path.abspath(os.path.expanduser(data))
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in _rows.lines(data))
    return str(path)


def settings(tables: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """As flags, like `--set=model.concurrency=4`."""
    for key, value in tables.items():
        if isinstance(value, dict):
            yield from settings(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"--set={prefix}{key}={json.dumps(_rows.plain(value), ensure_ascii=False)}"
