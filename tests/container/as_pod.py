"""The StatefulSet's container with what a kubelet would make of its settings.

It runs under crun, because Debian's runc cannot map a volume's ids, as `hostUsers: false` asks.
"""

import json
import os
import tempfile
from pathlib import Path

import pytest
import yaml

from container.rig import CONFIG, ROOT, TOKEN, Server, doctor, run, wait_for

MANIFEST = ROOT / "packaging/kubernetes/statefulset.yaml"
POD = yaml.safe_load(MANIFEST.read_text())["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
SETTINGS = POD["securityContext"] | CONTAINER["securityContext"] | {"hostUsers": POD["hostUsers"]}
ADDRESSES = ["10.88.0.201", "10.88.0.202"]


def security_flags(settings):
    """A setting that is left out gets the runtime's default."""
    flags = ["--runtime=crun", f"--user={settings['runAsUser']}:{settings['runAsGroup']}"]
    flags += [f"--group-add={settings['fsGroup']}"]
    flags += [f"--cap-drop={name}" for name in settings["capabilities"]["drop"]]
    if not settings["allowPrivilegeEscalation"]:
        flags += ["--security-opt=no-new-privileges"]
    if settings["readOnlyRootFilesystem"]:
        flags += ["--read-only", "--read-only-tmpfs=false"]
    if settings.get("seccompProfile") == {"type": "Unconfined"}:
        flags += ["--security-opt=seccomp=unconfined"]
    if settings.get("appArmorProfile") == {"type": "Unconfined"}:
        flags += ["--security-opt=apparmor=unconfined"]
    if settings.get("procMount") == "Unmasked":
        flags += ["--security-opt=unmask=/proc/*:/sys/firmware"]  # cgroups stay read-only
    if not settings.get("hostUsers", True):
        flags += ["--uidmap=0:200000:65536", "--gidmap=0:200000:65536"]
    return flags


def volume_flags(settings):
    """New volumes, as `fsGroup` leaves them. The one on /run hides Podman's mark of a container."""
    flags = ["--image-volume=ignore"]
    for mount in [*CONTAINER["volumeMounts"], {"name": "run", "mountPath": "/run", "readOnly": 1}]:
        folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
        os.chown(folder, 0, settings["fsGroup"])
        folder.chmod(0o2775)
        if mount["name"] == "config":
            (folder / "config.json").write_text(json.dumps(CONFIG))
        options = "ro" if mount.get("readOnly") else "rw"
        options += "" if settings.get("hostUsers", True) else ",idmap"
        flags += [f"--volume={folder}:{mount['mountPath']}:{options}"]
    return flags


def pod_flags(without=None):
    settings = {key: value for key, value in SETTINGS.items() if key != without}
    every_pod_has = "--volume=/etc/hostname:/dev/termination-log:ro"
    return [*security_flags(settings), *volume_flags(settings), every_pod_has]


def start_pod(image, index):
    name = f"cellblock-{index}"
    arguments = [
        word.replace("$(POD_NAME)", name).replace("$(POD_NAMESPACE)", "cellblock")
        for word in CONTAINER["args"]
    ]
    flags = [*pod_flags(), f"--ip={ADDRESSES[index]}", f"--env=CELLBLOCK_TOKEN={TOKEN}"]
    flags += [f"--add-host=cellblock-nodes.cellblock.svc.cluster.local:{ip}" for ip in ADDRESSES]
    run("podman", "run", "--detach", f"--name={name}", *flags, image, *arguments)
    server = Server(f"{ADDRESSES[index]}:9888")
    wait_for(lambda: server.passes(CONTAINER["startupProbe"]["httpGet"]["path"]) or ended(name))
    return server


def ended(name):
    return run("podman", "inspect", "--format={{.State.Running}}", name).strip() != "true"


@pytest.mark.parametrize("without", [None, "hostUsers"])
def test_the_settings_are_enough_for_a_jail(image, without):
    status, report = doctor(image, *pod_flags(without))
    assert status == 0
    assert "memory limit off" in report


@pytest.mark.parametrize("setting", ["seccompProfile", "appArmorProfile", "procMount"])
def test_each_exemption_is_needed_and_doctor_names_it(image, setting):
    status, report = doctor(image, *pod_flags(without=setting))
    assert status == 1
    assert f"{setting}: Un" in report


def test_a_pod_serves_and_its_hook_moves_a_session_to_another(image):
    session = start_pod(image, 0).use()
    other = start_pod(image, 1)
    run("podman", "exec", "cellblock-0", *CONTAINER["lifecycle"]["preStop"]["exec"]["command"])
    run("podman", "stop", "--time=90", "cellblock-0")
    assert other.has_all_of(session)
