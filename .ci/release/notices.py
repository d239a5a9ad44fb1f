"""Prints the licences and notices of all that is linked into the perfql binary on this machine."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

NOTICE_FILE = re.compile(r"(?i)(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|py|toml|json)$)")
RULE = "\n" + "=" * 100 + "\n"


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], encoding="utf-8")


def linked_packages() -> list[dict[str, Any]]:
    tree = cargo("tree", "--package=perfql", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [it for it in packages if it["source"] and (it["name"], "v" + it["version"]) in linked]


def main() -> None:
    lines = ["The Rust standard library: MIT OR Apache-2.0, https://github.com/rust-lang/rust"]
    users_of_text: dict[str, list[str]] = defaultdict(list)
    for package in linked_packages():
        name = f"{package['name']} {package['version']}"
        # Subfolders count, since a -sys crate has the licence of its C library there.
        files = [it for it in sorted(Path(package["manifest_path"]).parent.rglob("*")) if NOTICE_FILE.match(it.name)]
        texts = dict.fromkeys(it.read_text("utf-8", "replace").strip() for it in files if it.is_file())
        if not package["license"] and not texts:
            sys.exit(f"{name} states no licence, so it cannot be shipped; replace it, or ask its authors")
        for text in texts:
            users_of_text[text].append(name)
        facts = [
            package["license"],
            package["repository"],
            *([] if texts else package["authors"]),
        ]
        lines.append(f"{name}: {', '.join(filter(None, facts))}")
    print("perfql contains these works of others. The texts of their licences and notices follow the list.\n")
    print("\n".join(lines))
    for text, users in users_of_text.items():
        print(RULE + ", ".join(users) + RULE + text)


main()
