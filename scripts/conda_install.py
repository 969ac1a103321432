"""Install packages from conda-forge on a machine without micromamba: conda_install.py PREFIX SPEC..."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, specs: list[str]) -> None:
    packages = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
