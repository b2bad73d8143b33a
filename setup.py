"""Puts actors/ and storage/ inside the package. It needs no symlinks, which Git for Windows drops."""

from setuptools import find_packages, setup

FOLDERS = {"isac_dist": "isac_dist", "isac_dist.actors": "actors", "isac_dist.storage": "storage"}

inner = {f"{name}.{package}" for name, folder in FOLDERS.items() for package in find_packages(folder)}
setup(package_dir=FOLDERS, packages=sorted({*FOLDERS, *inner}))
