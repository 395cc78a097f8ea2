"""The key `isolation`, as far as no guest boots. tests/vm/ has the rest."""

import json

import pytest

from support.v1 import Session

EMULATED = {"accelerator": "emulation"}


def test_a_host_without_the_runtime_refuses_and_never_falls_back(scratch, serve):
    walled = {"isolation": "vm", "vm": EMULATED | {"runtime": scratch.path / "absent"}}
    gateway = serve(config={"profiles": {"walled": walled}})

    refusal = gateway.post("/v1/sessions", {"profile": "walled"}).expect(501).json["message"]
    assert 'cannot give "isolation": "vm"' in refusal
    assert "x86-64" in refusal or "make install-vm" in refusal
    assert gateway.post("/api/kernels", {"env": {"KERNEL_PROFILE": "walled"}}).status == 501
    assert gateway.get("/v1/sessions").json["sessions"] == []

    doctor = scratch.run(scratch.cellblock, "doctor", "--config", gateway.config_file, status=1)
    assert 'The profile "walled"' in doctor.stdout
    assert refusal in doctor.log


@pytest.mark.parametrize(
    ("profile", "complaint"),
    [
        ({"isolation": "gvisor"}, 'must be "jail" or "vm"'),
        ({"vm": EMULATED}, '"vm" needs "isolation": "vm"'),
        ({"isolation": "vm", "vm": {"accelerator": "tcg"}}, 'must be "kvm" or "emulation"'),
        ({"isolation": "vm", "vm": EMULATED, "devices": ["/dev/null"]}, '"devices" and "gpus"'),
        ({"isolation": "vm", "vm": EMULATED, "allow_root": True}, '"allow_root" needs'),
    ],
)
def test_a_profile_that_cannot_be_kept_is_refused(scratch, profile, complaint):
    config = scratch.write("config.json", json.dumps({"profiles": {"walled": profile}}))
    assert complaint in scratch.run(scratch.cellblock, "doctor", "--config", config, status=1).log


def test_a_jail_is_the_default(gateway):
    with Session.create(gateway) as session:
        assert session.model["isolation"] == "jail"
    assert {each["isolation"] for each in gateway.get("/v1/profiles").json["profiles"]} == {"jail"}
