"""No file of the user's keeps a kernel from starting, and a sound start-up file is still read."""

import pytest

from support.languages import require_kernel
from support.v1 import Session

# A file for each module that is installed, and for some that Python only looks for.
SHADOW_EVERY_MODULE = """
import pkgutil, sys
names = {each.name for each in pkgutil.iter_modules()} | {"msvcrt", "winreg", "org", "uvloop"}
for name in names:
    with open(f"{name}.py", "w") as file:
        file.write(f"raise SystemExit('{name}.py of the user was imported')")
with open("own_module.py", "w") as file:
    file.write("answer = 42")
"""


def restart_and_print(session, code):
    session.post("/restart").expect(200)
    execution = session.execute(code)
    assert execution["status"] == "ok", execution
    return execution["stdout"].strip()


@pytest.mark.parametrize(
    ("kernel", "code"),
    [
        ("python3", "import own_module; print(own_module.answer)"),
        ("debian", "import own_module; print(own_module.answer)"),
        ("xpython", "import own_module; print(own_module.answer)"),
        ("bash", "python -Sc 'import own_module; print(own_module.answer)'"),
    ],
    ids=["python3", "debian", "xpython", "bash"],
)
def test_a_file_named_as_a_module_is_not_imported_at_the_start(polyglot, kernel, code):
    with Session.create(polyglot, kernel=require_kernel(kernel)) as session:
        done = session.post("/commands", {"argv": ["python3", "-c", SHADOW_EVERY_MODULE]})
        assert done.expect(200).json["exit_code"] == 0
        assert {"random.py", "email.py", "zmq.py"} <= set(session.files.names())
        assert restart_and_print(session, code) == "42"


def test_r_outlives_its_start_up_files(polyglot):
    state = (
        "cat(x, is.null(getOption('error')), identical(q, base::q), Sys.getenv('R_PROFILE_USER'))"
    )
    with Session.create(polyglot, kernel=require_kernel("ir")) as session:
        session.files.put(".RData", b"not an image").expect(201)
        session.files.put(".Rprofile", b"x <- 1\n.First <- function() q()\nlibrary(absent)\n")
        assert restart_and_print(session, state) == "1 TRUE TRUE"

        session.files.put(".Rprofile", "\ufeffx <- 'é'\r\nif (TRUE) x <- c(x, 2)\r\n".encode())
        assert restart_and_print(session, state) == "é 2 TRUE TRUE"


def test_bash_outlives_its_start_up_file(polyglot):
    bashrc = b"declare -a x=(4 2); set -e\nread line\nexec sleep 600\ny=read\nexit 1\ny=too-far\n"
    with Session.create(polyglot, kernel=require_kernel("bash")) as session:
        session.files.put(".bashrc", bashrc).expect(201)
        code = "false; echo ${x[@]} $y ~ $(type -t exit) $(env | grep -c cellblock-start)"
        assert restart_and_print(session, code) == "4 2 read /home/user builtin 0"
