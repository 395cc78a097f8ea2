"""The kernels of C++ and Java, under the default profile. `make test-compiled` runs these."""

import pytest

from support import Gateway, Scratch, wait_for
from support.e2b import Sandbox
from support.host import KERNEL_ENV
from support.language_checks import Language, check_life, run_with_stopped_shim
from support.languages import COMPILED_ENV, require_kernel
from support.v1 import Session

ENV = {"JUPYTER_PATH": f"{KERNEL_ENV}/share/jupyter:{COMPILED_ENV}/share/jupyter"}
INCLUDES = "".join(
    f"#include <{name}>\n"
    for name in ["fstream", "iomanip", "iostream", "thread", "unistd.h", "vector"]
)
LANGUAGES = {
    "java": Language(
        assign="int answer_value = 42;",
        show="System.out.println(answer_value);",
        html='display("<b>bold</b>", "text/html");',
        fail='throw new RuntimeException("no good");',
        spin="while (true) {}",
        ask="System.out.println(new java.util.Scanner(System.in).nextLine());",
        lists_variables=False,
    ),
    "xcpp17": Language(
        assign=f"{INCLUDES}int answer_value = 42;",
        show="std::cout << answer_value << std::endl;",
        html='xeus::get_interpreter().display_data({{"text/html", "<b>bold</b>"}}, '
        "nlohmann::json::object(), nlohmann::json::object());",
        fail='throw std::runtime_error("no good");',
        spin="while (true) usleep(10000);",
        ask="{ std::string name; std::cin >> name; std::cout << name << std::endl; }",
        prefix=None,  # it completes nothing in plain Jupyter either
        lists_variables=False,
        ends_on_interrupt=True,
    ),
}
USES = {
    "java": {
        "memory": "var all = new ArrayList<byte[]>(); while (true) all.add(new byte[1 << 24]);",
        "output": 'for (int n = 0; n < 100; n++) System.out.println("x".repeat(999));',
        "threads": "var made = new ArrayList<Thread>(); try { while (made.size() < 1000) {"
        " var each = new Thread(() -> { try { Thread.sleep(99999); } catch (Exception e) {} });"
        " each.start(); made.add(each); } } finally { for (var each : made) each.interrupt(); }",
        "root": 'new java.io.FileWriter("/usr/new");',
        "wait": 'new java.io.File("waiting").createNewFile(); Thread.sleep(999999);',
    },
    "xcpp17": {
        "memory": "std::vector<char> all(3ul << 30, 1);",
        "output": "for (int n = 0; n < 100; n++) std::cout << std::string(999, 'x') << std::endl;",
        "threads": "for (int n = 0; n < 1000; n++) if (int child = fork(); child == 0) {"
        ' sleep(99); _exit(0); } else if (child < 0) throw std::runtime_error("no more");',
        "root": '{ if (!std::ofstream("/usr/new")) throw std::runtime_error(strerror(errno)); }',
        "wait": '{ std::ofstream("waiting"); sleep(999); }',
    },
}


@pytest.fixture(scope="session")
def polyglot():
    with Scratch() as scratch, Gateway(scratch, env=ENV) as gateway:
        yield gateway


@pytest.fixture(params=LANGUAGES)
def name(request):
    return require_kernel(request.param)


@pytest.fixture
def session(polyglot, name):
    with Session.create(polyglot, kernel=name, limits={"output_bytes": 10000}) as session:
        assert session.execute(LANGUAGES[name].assign)["status"] == "ok"
        yield session


def test_the_life_of_a_kernel(notebook_in, name):
    with notebook_in(name) as notebook:
        check_life(notebook, LANGUAGES[name])


def test_an_interrupt_ends_a_wait(polyglot, session, name):
    running = session.detach(USES[name]["wait"])
    wait_for((polyglot.state_dir / "workspaces" / session.id / "waiting").exists)
    session.post("/interrupt").expect(204)
    stopped = session.finished(running)
    assert stopped["status"] != "running"
    assert stopped["state_lost"] == LANGUAGES[name].ends_on_interrupt
    assert session.execute("1 + 1")["text"].endswith("2")


def test_limits(session, name):
    uses = USES[name]
    assert "Read-only file system" in session.execute(uses["root"])["text"]

    written = session.execute(uses["output"])
    assert written["truncated"] and len(written["stdout"]) <= 2 * 10000  # its start and end

    full = session.execute(uses["memory"])
    assert ("OutOfMemoryError" if name == "java" else "memory_mb") in full["text"]

    assert session.execute(f"{INCLUDES * (name == 'xcpp17')}1 + 1")["text"].endswith("2")
    assert session.execute(uses["threads"])["status"] in ("error", "died")


@pytest.mark.parametrize("language", ["java", "cpp", "C++"])
def test_a_language_names_its_kernel(polyglot, language):
    with Sandbox.create(polyglot) as sandbox:
        lines = sandbox.execute("6 * 7", language=language)
        assert [line["text"] for line in lines if line["type"] == "result"] == ["42"]


def test_cpp_drops_no_output_while_the_shim_stands_still(serve):
    code = """{
        std::ofstream("waiting");
        while (access("go", F_OK) != 0) usleep(10000);
        for (int n = 0; n < 4000; n++) std::cout << std::setw(2000) << n << std::endl;
        usleep(200000);
        std::ofstream("sent");
    }"""
    gateway = serve(env=ENV)
    session = Session.create(gateway, kernel=require_kernel("xcpp17"))
    execution = run_with_stopped_shim(gateway, session, INCLUDES + code)
    assert execution["stdout"].split() == [str(n) for n in range(4000)]


def test_java_drops_none_without_a_word(serve):
    code = """
        new java.io.File("waiting").createNewFile();
        while (!new java.io.File("go").exists()) Thread.sleep(10);
        for (int n = 0; n < 4000; n++) System.out.print(String.format("%2000d%n", n));
        Thread.sleep(200);
        new java.io.File("sent").createNewFile();"""
    gateway = serve(env=ENV)
    session = Session.create(gateway, kernel=require_kernel("java"))
    execution = run_with_stopped_shim(gateway, session, code)
    assert execution["status"] == "ok"
    is_whole = execution["stdout"].split() == [str(n) for n in range(4000)]
    assert is_whole or "Output was left out" in execution["stderr"]
