import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from support import Gateway, Scratch

SCRIPT = Path(__file__).with_name("scripted_kernel.py").read_text()
PROFILES = {
    "small": {"limits": {"message_bytes": 65536, "output_bytes": 1000}},
    "brief": {"limits": {"idle_s": 2}},
    "hurried": {"jupyter_timeout_s": 0.3},
}


def add_scripted_kernel(scratch, name="scripted", prelude="", **fields):
    """`prelude` is Python that runs before the kernel opens its sockets."""
    argv = [scratch.ipykernel[0], "{resource_dir}/kernel.py", "{connection_file}"]
    return scratch.kernelspec(name, argv, {"kernel.py": f"{prelude}\n{SCRIPT}"}, **fields)


@pytest.fixture
def scripted_spec(scratch):
    """Adds scripted_kernel.py to the test's own `scratch`, as `add_scripted_kernel` does."""
    return lambda *args, **options: add_scripted_kernel(scratch, *args, **options)


@pytest.fixture(scope="session")
def lab_of():
    """`lab_of(user)` is that user's shared gateway, started when it is first needed."""
    with ExitStack() as stack:

        @cache
        def open_lab(user):
            scratch = stack.enter_context(Scratch(user))
            add_scripted_kernel(scratch)
            add_scripted_kernel(scratch, "by-message", interrupt_mode="message")
            scratch.write("project/sub/a.csv", "in sub")
            scratch.write("project/a.csv", "at the top")
            flags = ["--mount", f"{scratch.path}/project:/project:ro"]
            return stack.enter_context(Gateway(scratch, *flags, config={"profiles": PROFILES}))

        yield lambda user=None: open_lab(user or ("root" if os.geteuid() == 0 else "ordinary"))


@pytest.fixture
def lab(lab_of, user):
    """A shared gateway with scripted kernels, `PROFILES`, and a project mounted at /project."""
    yield lab_of(user)
    lab_of(user).check()


@pytest.fixture
def start(lab):
    """`start(name, profile=, **variables)` gives a kernel of `lab` that lasts for the test."""
    with ExitStack() as kernels:

        def start(name="scripted", profile="default", **variables):
            env = {"KERNEL_PROFILE": profile} | variables
            return kernels.enter_context(lab.start_kernel(name, env))

        yield start


@pytest.fixture(scope="session")
def python(lab_of):
    """One ipykernel for all the tests that do it no harm."""
    with lab_of().start_kernel("python3") as kernel:
        yield kernel


@pytest.fixture
def client(python):
    with python.connect() as channels:
        yield channels


@pytest.fixture(params=["legacy", "v1"])
def either_client(python, request):
    with python.connect(v1=request.param == "v1") as channels:
        yield channels
