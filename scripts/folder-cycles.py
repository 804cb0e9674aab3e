#!/usr/bin/env python3
"""Fails if folders of a crate use each other in a circle.

    scripts/folder-cycles.py SRC...

The folders and files in one folder are its parts. A part uses another if it names an item of it
through `crate::` or `super::`, directly or by a re-export. A circle through two or more folders is
an error, even if files lie between them. Comments and test modules do not count.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]
# For each part, the parts beside it that it uses, each with a file that shows it.
Uses = dict[Module, dict[Module, Path]]

NOT_CODE = re.compile(r"""//[^\n]*|r(#+)".*?"\1|'\\?.'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
TESTS = re.compile(r"^#\[cfg\((all\()?test\b[^\n]*\nmod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)


def leaves(tree: str) -> list[Module]:
    """The paths in a tree such as `a::{b, c::{self, d as e}}`."""
    found: list[Module] = []
    stack: list[Module] = [()]
    path: Module = ()
    for token in [*re.findall(r"\w+|[{},*]", re.sub(r"\bas \w+", "", tree)), ","]:
        if token == "{":
            stack.append(stack[-1] + path)
        elif token not in ",}":
            path += () if token == "self" else (token,)
            continue
        elif path or token == ",":
            found += [stack[-1] + path]
        if token == "}":
            stack.pop()
        path = ()
    return [leaf for leaf in found if leaf]


class Crate:
    def __init__(self, src: Path) -> None:
        self.files: dict[Module, Path] = {}
        self.code: dict[Module, str] = {}
        for file in sorted(src.rglob("*.rs")):
            module = file.relative_to(src).with_suffix("").parts
            if not any(name.endswith("tests") for name in module):
                module = module[:-1] if module[-1] in ("mod", "lib", "main") else module
                self.files[module] = file
                self.code[module] = TESTS.sub("", NOT_CODE.sub("", file.read_text()))

    def imports(self, module: Module) -> Iterator[Module]:
        for tree in re.findall(r"\buse ([^;]*);", self.code[module]):
            yield from leaves(tree)

    def owner(self, module: Module, path: Module) -> Module | None:
        """The module that defines what `module` calls `path`, if this crate does."""
        if path[0] not in ("crate", "super") and module + path[:1] not in self.code:
            return None
        for name in path:
            if name in ("crate", "super"):
                module = () if name == "crate" else module[:-1]
            elif module + (name,) in self.code:
                module += (name,)
            else:
                source = next((it for it in self.imports(module) if it[-1] == name), None)
                return self.owner(module, source) if source and source != path else module
        return module

    def uses(self) -> Uses:
        uses: Uses = {}
        for module, code in self.code.items():
            inline = [
                tuple(it.split("::")) for it in re.findall(r"(?:crate|super)(?:::\w+)+", code)
            ]
            inline = [path for path in inline if f"{'::'.join(path)}::{{" not in code]
            for path in [*self.imports(module), *inline]:
                used = self.owner(module, path) or ()
                for depth, (mine, theirs) in enumerate(zip(module, used), 1):
                    if mine != theirs:
                        uses.setdefault(module[:depth], {})[used[:depth]] = self.files[module]
                        break
        return uses

    def is_folder(self, part: Module) -> bool:
        return any(module[:-1] == part for module in self.code)


def route(uses: Uses, start: Module, end: Module) -> list[str]:
    """The steps of a shortest way from `start` to `end`, or none."""
    routes: dict[Module, list[str]] = {start: []}
    queue = [start]
    for part in queue:
        for used, file in uses.get(part, {}).items():
            if used not in routes:
                routes[used] = [*routes[part], f"  {file} uses {used[-1]}"]
                queue.append(used)
    return routes.get(end, [])


def main(sources: list[str]) -> int:
    status = 0
    for src in sources:
        crate = Crate(Path(src))
        if not crate.code:
            sys.exit(f"{src} has no Rust files")
        uses = crate.uses()
        folders = sorted(filter(crate.is_folder, uses))
        for index, first in enumerate(folders):
            for second in folders[index + 1 :]:
                there, back = route(uses, first, second), route(uses, second, first)
                if there and back:
                    names = f"{'/'.join(first)} and {'/'.join(second)}"
                    print(f"{src}: {names} use each other", *there, *back, sep="\n")
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
