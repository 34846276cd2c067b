"""Warm up, then print as JSON each Numba kernel with its compiled versions and the kernels that it calls."""

import json
import pkgutil
from importlib import import_module

from numba.core.dispatcher import Dispatcher

import cmdpkit
from cmdpkit_worker.warm_up import warm_up_runs


def kernels_among(values):
    return {value for value in values if isinstance(value, Dispatcher)}


def title(kernel):
    return f"{kernel.__module__}:{kernel.__name__}"


def describe(kernel):
    named = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
    return {"versions": len(kernel.signatures), "calls": list(map(title, kernels_among(named)))}


def main():
    for run in warm_up_runs():
        run()
    modules = [import_module(each.name) for each in pkgutil.walk_packages(cmdpkit.__path__, "cmdpkit.")]
    kernels = kernels_among(value for module in modules for value in vars(module).values())
    print(json.dumps({title(kernel): describe(kernel) for kernel in kernels}))


if __name__ == "__main__":
    main()
