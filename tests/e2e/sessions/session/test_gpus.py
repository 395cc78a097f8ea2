"""A profile's GPUs, with the stand-in driver of support/gpus.py. No real GPU is involved."""

import json

import pytest

from support import wait_for
from support.dynasty import Dynasty
from support.gpus import VERSION, Driver
from support.limits import findings
from support.v1 import Session

LOOK = """
import ctypes, glob
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count)), sorted(glob.glob("/dev/nvidia?"))
"""


def sh(session, command):
    return session.post("/commands", {"command": command}).expect(200).json["stdout"]


def refusal(gateway, **body):
    return gateway.post("/v1/sessions", body).expect(503).json["message"]


@pytest.mark.parametrize("user", ["root", pytest.param("ordinary", marks=pytest.mark.long)])
def test_a_session_has_the_driver_and_a_gpu_of_its_own(scratch, serve):
    cdi = Driver(scratch, gpus=2).write()
    gateway = serve(config={"profiles": {"gpu": {"gpus": {"cdi": cdi}}}})
    first = Session.create(gateway, profile="gpu", env={"LD_LIBRARY_PATH": "/opt/lib"})
    first.value("n = 7; import os; fd = os.open('/dev/nvidia0', os.O_RDONLY)")
    fork = first.fork()

    assert (first.model["gpus"], fork.model["gpus"]) == (["0"], ["1"])
    assert first.value(LOOK) == (0, 0, ["/dev/nvidia0"])
    assert fork.value(LOOK) == (0, 0, ["/dev/nvidia1"])
    assert fork.value("n, 'nvidia' in os.readlink(f'/proc/self/fd/{fd}')") == (7, False)
    assert fork.not_carried == [{"kind": "file", "name": "/dev/nvidia0"}]
    assert fork.value("ctypes.CDLL('libcuda.so').cuInit(0)") == 0
    assert sh(fork, "nvidia-smi; echo $NVIDIA_VISIBLE_DEVICES $OWN; ls /dev/dri/by-path") == (
        f"stand-in {VERSION}\nvoid 1\npci-1-card\n"
    )
    assert sh(first, "cat /etc/vulkan/icd.d/nvidia_icd.json; ls /run/nvidia-persistenced") == "{}"
    assert sh(first, "echo >> /run/cellblock-gpu/lib/libcuda.so.1 || echo sealed") == "sealed\n"
    assert not (scratch.path / "driver/hook-ran").exists()
    assert "0 of the profile's 2 GPUs are free" in refusal(gateway, profile="gpu")

    # Either of the two could still have the other's GPU open.
    first.post("/stop").expect(200)
    refusal(gateway, profile="gpu")
    gateway.delete(fork.path).expect(204)
    other = Session.create(gateway, profile="gpu")
    first.post("/restart").expect(200)
    assert first.value(LOOK) == (0, 0, ["/dev/nvidia1"])
    first.post("/fork", {"variables": False}).expect(503)
    gateway.delete(other.path).expect(204)
    assert "initialised CUDA" in first.post("/fork").expect(409).json["message"]

    plain = Session.create(gateway)
    assert plain.model["gpus"] == []
    assert sh(plain, "ls /dev/nvidia* /proc/driver/* /sys/module /run/cellblock-gpu") == ""


def test_holds_outlast_a_crash_and_only_those_who_share_are_put_together(scratch, serve):
    cdi = Driver(scratch, gpus=3).write("nvidia.json")
    profiles = {
        "own": {"gpus": {"cdi": cdi.parent, "devices": ["GPU-uuid-0", "GPU-uuid-1"]}},
        "shared": {"gpus": {"cdi": cdi, "shared": True}},
        "all": {"gpus": {"cdi": cdi, "count": "all"}},
    }
    dynasty = Dynasty(serve, profiles=profiles)
    own = dynasty.session(profile="own")
    shared = [dynasty.session(profile="shared") for _ in range(3)]
    assert [each.model["gpus"] for each in shared] == [["1"], ["2"], ["1"]]

    dynasty.succeed()
    gateway = dynasty.first
    assert own.model["gpus"] == ["GPU-uuid-0"]
    refusal(gateway, profile="own")
    assert own.value(LOOK) == (0, 0, ["/dev/nvidia0"])
    for each in (own, *shared):
        assert "a session needs 3" in refusal(gateway, profile="all")
        gateway.delete(each.path).expect(204)
    everything = Session.create(gateway, profile="all")
    assert everything.value(LOOK) == (0, 0, [f"/dev/nvidia{n}" for n in range(3)])
    refusal(gateway, profile="shared")
    dynasty.close()


def test_a_template_that_has_loaded_the_driver_is_not_used(scratch, serve):
    cdi = Driver(scratch, gpus=2).write()
    files = {"eager.py": "import ctypes; ctypes.CDLL('libcuda.so.1')"}
    site = scratch.kernelspec("eager")
    scratch.kernelspec("eager", files=files, env={"PYTHONPATH": str(site)})
    gpu = {"gpus": {"cdi": cdi}, "warm": True}
    profiles = {"plain": gpu | {"preload": []}, "eager": gpu | {"preload": ["eager"]}}
    gateway = serve(config={"profiles": profiles})

    warm = Session.create(gateway, profile="plain")
    cold = Session.create(gateway, profile="eager", kernel="eager")

    assert warm.model["kernels"][0]["started_from"] == "template"
    assert "loaded CUDA's driver" in cold.model["kernels"][0]["cold_reason"]
    assert warm.value(LOOK)[:2] == cold.value(LOOK)[:2] == (0, 0)


def test_doctor_starts_cuda_in_the_jail(scratch):
    driver = Driver(scratch, gpus=1)

    def doctor(status, without=""):
        profile = {"gpus": {"cdi": str(driver.write(without=without))}}
        config = scratch.write("c.json", json.dumps({"profiles": {"default": profile}}))
        report, states = findings(scratch, "--config", config, status=status)
        return report, [states[name] for name in ("GPUs", "GPU nodes", "CUDA")]

    assert doctor(0)[1] == ["on", "on", "on"]
    report, states = doctor(1, without="/dev/nvidia-uvm")
    assert states == ["on", "on", "off"]
    assert "cuInit finds no GPU: error 999" in report


@pytest.mark.long
def test_an_idle_session_that_cannot_be_saved_gives_up_its_gpu(scratch, serve):
    scratch.kernelspec("foreign", language="foreign")
    cdi = Driver(scratch, gpus=1).write()
    gateway = serve(config={"profiles": {"gpu": {"gpus": {"cdi": cdi}}}})
    idle = Session.create(gateway, profile="gpu", kernel="foreign", limits={"idle_s": 1})
    idle.value("n = 7")
    wait_for(lambda: "kept while there is room" in gateway.log)
    body = {"profile": "gpu", "kernel": "foreign"}
    wait_for(lambda: gateway.post("/v1/sessions", body).status == 201)
    assert "its room was needed" in idle.model["stop_reason"]
