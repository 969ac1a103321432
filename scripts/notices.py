"""Prints the licences and notices of the crates that go into the binaries, each text once."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICE = re.compile(r"(licen[cs]e|copying|notice)(?!.*gpl)", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    linked = {tuple(line.split()[:2]) for line in cargo("tree", "-e", "normal", "--prefix", "none").splitlines()}
    users: defaultdict[str, list[str]] = defaultdict(list)
    for crate in json.loads(cargo("metadata", "--format-version", "1"))["packages"]:
        if crate["source"] is None or (crate["name"], "v" + crate["version"]) not in linked:
            continue
        folder = Path(crate["manifest_path"]).parent
        # Those one level down are of the C libraries that a crate bundles.
        files = [it for it in [*folder.glob("*"), *folder.glob("*/*")] if it.is_file() and NOTICE.match(it.name)]
        for text in {file.read_text(errors="replace").strip() for file in files} or {crate["license"]}:
            users[text].append(f"{crate['name']} {crate['version']} ({crate['license']})")
    for text, crates in sorted(users.items(), key=lambda item: (item[1], item[0])):
        print("=" * 80, *crates, "", text, "", sep="\n")


if __name__ == "__main__":
    main()
