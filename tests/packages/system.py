"""Processes, sockets, files and other programs."""


def use_multiprocessing():
    import multiprocessing
    from multiprocessing import shared_memory

    results = []
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            results.append(pool.map(abs, [-1, -2]))
    with multiprocessing.Manager() as manager:
        results.append(list(manager.list([3])))
    shared = shared_memory.ShareableList([4, 5])
    results.append(list(shared))
    shared.shm.close()
    shared.shm.unlink()
    return results


def use_executors():
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    threads = globals().setdefault("threads", ThreadPoolExecutor(2))
    with ProcessPoolExecutor(2) as processes:
        return [*threads.map(abs, [-1, -2]), *processes.map(abs, [-3, -4])]


async def use_asyncio():
    import asyncio

    async def greet(_, writer):
        writer.write(b"hello")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        reader, writer = await asyncio.open_connection("localhost", port)
        greeting = await reader.read()
        writer.close()
    child = await asyncio.create_subprocess_shell("echo child", stdout=asyncio.subprocess.PIPE)
    return [
        greeting.decode(),
        (await child.communicate())[0].decode(),
        await asyncio.to_thread(int),
    ]


def use_requests():
    import http.server
    import pathlib
    import threading

    import requests

    pathlib.Path("page.txt").write_text("served")
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        thread = threading.Thread(target=server.handle_request)
        thread.start()
        text = requests.get(f"http://127.0.0.1:{server.server_port}/page.txt").text
        thread.join()
    return text


def use_psutil():
    import os
    import socket

    import psutil

    me = psutil.Process()
    return [
        [each.address for each in psutil.net_if_addrs()["lo"] if each.family == socket.AF_INET],
        psutil.net_if_stats()["lo"].isup,
        socket.if_nameindex()[0],
        os.getpid() in [each.pid for each in psutil.process_iter(["name", "cmdline"])],
        me.cwd() == os.getcwd() and me.memory_full_info().uss > 0 and bool(me.parents()),
        psutil.virtual_memory().available > 0 and psutil.swap_memory().total >= 0,
        psutil.cpu_count() > 0 and psutil.cpu_count(logical=False) > 0,
        psutil.disk_usage(".").total > 0 and bool(psutil.disk_partitions()),
    ]


def use_standard_library():
    import getpass
    import locale
    import mimetypes
    import os
    import platform
    import pty
    import shutil
    import socket
    import ssl
    import tarfile
    import uuid
    import zoneinfo

    os.makedirs("team/inner", exist_ok=True)
    os.chmod("team/inner", 0o2775)
    shutil.copytree("team", "copy", dirs_exist_ok=True)
    with tarfile.open(shutil.make_archive("team", "gztar", "team")) as archive:
        archive.extractall("unpacked", filter="fully_trusted")
    for end in pty.openpty():
        os.close(end)
    return [
        [oct(os.stat(f"{top}/inner").st_mode) for top in ("team", "copy", "unpacked")],
        [bool(each) for each in (getpass.getuser(), socket.getfqdn(), uuid.uuid1())],
        [platform.platform(), locale.getpreferredencoding(), mimetypes.guess_type("a.xlsx")],
        [str(zoneinfo.ZoneInfo("Asia/Tokyo")), ssl.create_default_context().cert_store_stats()],
    ]


def use_venv():
    import subprocess
    import sys

    subprocess.run([sys.executable, "-m", "venv", "--clear", "own"], check=True)
    return subprocess.check_output(["own/bin/pip", "freeze", "--all"], text=True)


def use_shell_tools():
    import subprocess

    script = """
        rm -rf team copy; mkdir -p team/inner; echo b a | tr ' ' '\\n' > team/inner/words
        chmod g+s team team/inner; cp -a team copy; stat -c '%A %n' copy copy/inner
        tar czf team.tgz team; tar xzOf team.tgz | sort | awk '{ print NR, $0 }'
        sync -f team.tgz; flock team.tgz timeout 60 diff <(echo a) <(echo a)
        df -h > /dev/null; df --output=target /dev/shm; free -m | head -1
        lscpu | awk 'NR == 1 { print $2 }'; ps -o comm= -p $$; echo done
    """
    return subprocess.check_output(["bash", "-ec", script], text=True)


def use_git():
    import subprocess

    script = """
        export GIT_{AUTHOR,COMMITTER}_{NAME=Ada,EMAIL=ada@example.org,DATE=2024-01-01T00:00:00Z}
        rm -rf origin clone; git init -q --shared -b main origin; echo one > origin/file
        git -C origin add file; git -C origin commit -qm first; git -C origin gc -q
        git clone -q origin clone; git -C clone log --format=%H; stat -c %A origin/.git/objects
    """
    return subprocess.check_output(["bash", "-ec", script], text=True)


def use_gcc():
    import pathlib
    import subprocess

    pathlib.Path("total.c").write_text("""
        #include <stdio.h>
        int main(void) {
            long total = 0;
            #pragma omp parallel for reduction(+: total)
            for (int i = 0; i < 1000; i++) total += i;
            printf("%ld", total);
        }""")
    return subprocess.check_output(
        "make -sB total CFLAGS=-fopenmp && ./total", shell=True, text=True
    )


def use_node():
    import subprocess

    script = """
        const os = require("os"), { Worker } = require("worker_threads");
        const server = require("http").createServer((_, reply) => reply.end("served"));
        server.listen(0, "127.0.0.1", () => require("http").get(
            `http://127.0.0.1:${server.address().port}`, reply => reply.on("data", text => {
                console.log(`${text}`, os.networkInterfaces().lo[0].cidr, os.cpus().length > 0);
                server.close();
                new Worker("console.log(require('fs').existsSync('.'))", { eval: true });
            })));
    """
    return subprocess.check_output(["node", "-e", script], text=True)


def use_go():
    import pathlib
    import subprocess

    pathlib.Path("main.go").write_text("""
        package main
        import ("fmt"; "net")
        func main() { fmt.Print(net.InterfaceByName("lo")) }""")
    return subprocess.check_output(["go", "run", "main.go"], text=True)


def use_java():
    import pathlib
    import subprocess

    pathlib.Path("Main.java").write_text("""
        class Main { public static void main(String[] words) throws Exception {
            System.out.println(java.net.NetworkInterface.getByName("lo").isLoopback());
            var here = java.nio.file.Files.getFileStore(java.nio.file.Path.of("."));
            System.out.println(here.getTotalSpace() > 0);
            var system = java.lang.management.ManagementFactory.getOperatingSystemMXBean();
            System.out.println(system.getAvailableProcessors() > 0);
        }}""")
    return subprocess.check_output(["java", "Main.java"], text=True)
