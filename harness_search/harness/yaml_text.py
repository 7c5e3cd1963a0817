"""YAML as a harness's folder holds it. It is imported on first use, as PyYAML is slow to load."""

from pathlib import Path
from typing import Any

import yaml

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, describe


class _Loader(yaml.SafeLoader):
    """Refuses aliases, which can expand without limit, and repeated keys, which lose content."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} repeats the key {name!r}; merge the two")
            seen.add(name)
        return super().construct_mapping(node, deep)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not allowed; write the value out")
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def dump(content: Json) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def load(text: str, file: Path) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"fix the YAML in {file}: {describe(error)}") from error
