"""A stand-in for NVIDIA's driver: nodes, a library, a program, and the CDI file that lists them."""

import json
import os
import socket
import stat
import subprocess

import yaml

from .host import require

VERSION = "999.1"

# cuInit does what the real one is known to, and fails at the first step that a jail refuses.
LIBRARY = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int gpus = -1;

static int says(const char *path, const char *wanted)
{
    char text[4096] = "";
    int fd = open(path, O_RDONLY);
    int is_read = fd >= 0 && read(fd, text, sizeof(text) - 1) >= 0;

    close(fd);
    return is_read && strstr(text, wanted);
}

static int reaches_driver(const char *path, unsigned long request)
{
    char argument[64] = "";
    int fd = open(path, O_RDWR);

    return fd >= 0 && (ioctl(fd, request, argument) == 0 || errno == ENOTTY);
}

int cuInit(unsigned flags)
{
    char path[64];
    int mode;

    if (!says("/proc/driver/nvidia/params", "ModifyDeviceFiles: 0\nDeviceFileUID") ||
        !says("/sys/module/nvidia/initstate", "live") ||
        (access("/proc/modules", F_OK) == 0 && !says("/proc/modules", "nvidia ")) ||
        !reaches_driver("/dev/nvidiactl", _IOWR('F', 0xd2, char[64])) ||
        !reaches_driver("/dev/nvidia-uvm", 0x30000001))
        return 999;
    if (access("/sys/devices/system/cpu/online", R_OK) < 0 || memfd_create("cuda", 0) < 0 ||
        (syscall(SYS_get_mempolicy, &mode, 0, 0, 0, 0) < 0 && errno != ENOSYS) ||
        socket(AF_UNIX, SOCK_SEQPACKET, 0) < 0 ||
        write(open("/proc/thread-self/comm", O_WRONLY), "cuda", 4) != 4)
        return 304;
    gpus = 0;
    for (int i = 0; i < 8; i++) {
        sprintf(path, "/dev/nvidia%d", i);
        gpus += reaches_driver(path, _IOWR('F', 0xc9, int));
    }
    return gpus ? 0 : 100;
}

int cuDeviceGetCount(int *count)
{
    *count = gpus;
    return gpus < 0 ? 3 : 0;
}
"""


class Driver:
    def __init__(self, scratch, gpus):
        require(os.geteuid() == 0, "root, to make device nodes")
        self.scratch = scratch
        self.gpus = gpus
        self.top = scratch.write("driver/cuda.c", LIBRARY).parent
        flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", f"libcuda.so.{VERSION}"]
        subprocess.run(["cc", *flags, "cuda.c"], cwd=self.top, check=True)
        scratch.write("driver/nvidia-smi", f"#!/bin/sh\necho stand-in {VERSION}").chmod(0o755)
        scratch.write("driver/hook", f"#!/bin/sh\ntouch {self.top}/hook-ran").chmod(0o755)
        scratch.write("driver/nvidia/params", "Mobile: 4\nModifyDeviceFiles: 1\nDeviceFileUID: 0\n")
        scratch.write("driver/initstate", "live\n")
        scratch.write("driver/nvidia_icd.json", "{}")
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.bind(str(self.top / "socket"))

    def _node(self, name):
        """It has the numbers of /dev/zero."""
        host = self.top / name
        if not host.exists():
            os.mknod(host, stat.S_IFCHR, os.makedev(1, 5))
            host.chmod(0o666)
        return {"path": f"/dev/{name}", "hostPath": str(host)}

    def _mount(self, path):
        host = self.top / os.path.basename(path)
        return {"hostPath": str(host), "containerPath": path, "options": ["ro", "nosuid", "bind"]}

    def _hook(self, *args):
        hook = {"hookName": "createContainer", "path": str(self.top / "hook")}
        return hook | {"args": ["nvidia-cdi-hook", *args]}

    def _device(self, name, numbers):
        edits = {
            "deviceNodes": [self._node(f"nvidia{n}") for n in numbers],
            "env": [f"OWN={n}" for n in numbers],
            "hooks": [
                self._hook(
                    "create-symlinks", "--link", f"../card{n}::/dev/dri/by-path/pci-{n}-card"
                )
                for n in numbers
            ],
        }
        return {"name": name, "containerEdits": edits}

    def write(self, name="nvidia.yaml", without=""):
        """The last two mounts stand in for what cellblock takes from a host that has the driver."""
        libraries = "/usr/lib/x86_64-linux-gnu"
        paths = [
            f"{libraries}/libcuda.so.{VERSION}",
            "/usr/bin/nvidia-smi",
            "/etc/vulkan/icd.d/nvidia_icd.json",
            "/run/nvidia-persistenced/socket",
            "/proc/driver/nvidia",
            "/sys/module/nvidia/initstate",
        ]
        numbers = range(self.gpus)
        nodes = [self._node(each) for each in ("nvidia-uvm", "nvidiactl")]
        spec = {
            "cdiVersion": "0.5.0",
            "kind": "nvidia.com/gpu",
            "devices": [
                *(self._device(str(n), [n]) for n in numbers),
                *(self._device(f"GPU-uuid-{n}", [n]) for n in numbers),
                self._device("all", numbers),
            ],
            "containerEdits": {
                "env": ["NVIDIA_VISIBLE_DEVICES=void"],
                "deviceNodes": [node for node in nodes if node["path"] != without],
                "hooks": [
                    self._hook(
                        "create-symlinks", "--link", f"libcuda.so.1::{libraries}/libcuda.so"
                    ),
                    self._hook("enable-cuda-compat", f"--host-driver-version={VERSION}"),
                    self._hook("update-ldcache", "--folder", libraries),
                ],
                "mounts": [self._mount(path) for path in paths],
            },
        }
        text = json.dumps(spec) if name.endswith(".json") else f"---\n{yaml.safe_dump(spec)}"
        return self.scratch.write(f"cdi/{name}", text)
