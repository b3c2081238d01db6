"""Generates `lathe.v1` from the repository's .proto files, so that the two cannot drift apart."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Messages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos, out = Path(self.root).parents[1] / "proto", Path(self.root) / "src"
        includes = [f"-I{protos}", f"-I{files('grpc_tools') / '_proto'}"]
        sources = [str(path) for path in protos.glob("lathe/v1/*.proto")]
        if protoc.main(["protoc", *includes, f"--python_out={out}", f"--pyi_out={out}", *sources]):
            raise RuntimeError(f"cannot compile the .proto files in {protos}")
        (out / "lathe" / "v1" / "__init__.py").touch()
