"""Generates `lathe.v1` from the repository's .proto files, so that the two cannot drift apart.

With `LATHE_WHEEL_BINARY`, the wheel also carries that program, and is for this platform alone.
"""

import os
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging import tags

NOT_PUBLIC = "work.proto"


class Messages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist brings its own copy.
        protos = root / "proto" if (root / "proto").exists() else root.parents[1] / "proto"
        sources = [it for it in sorted(protos.glob("lathe/v1/*.proto")) if it.name != NOT_PUBLIC]
        if self.target_name == "sdist":
            build_data["force_include"] |= {str(it): f"proto/lathe/v1/{it.name}" for it in sources}
            return

        if binary := os.environ.get("LATHE_WHEEL_BINARY"):
            build_data["shared_scripts"][binary] = "lathe"
            # PyPI takes no plain linux tag. The first other one names this machine's C library.
            platform = next(it for it in tags.platform_tags() if not it.startswith("linux_"))
            build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}

        out, package = root / "src", root / "src/lathe/v1"
        shutil.rmtree(package, ignore_errors=True)
        includes = [f"-I{protos}", f"-I{files('grpc_tools') / '_proto'}"]
        outputs = [f"--python_out={out}", f"--pyi_out={out}"]
        if protoc.main(["protoc", *includes, *outputs, *map(str, sources)]):
            raise RuntimeError(f"cannot compile the .proto files in {protos}")
        (package / "__init__.py").touch()
