"""With CELLBLOCK_ISOLATION=vm, every profile of the tests' gateways has that kind of sandbox.

CELLBLOCK_ACCELERATOR is `emulation` unless it says `kvm`.
"""

import os

ISOLATION = os.environ.get("CELLBLOCK_ISOLATION", "jail")
ACCELERATOR = os.environ.get("CELLBLOCK_ACCELERATOR", "emulation")
MACHINE = {"isolation": "vm", "vm": {"accelerator": ACCELERATOR}}

# An emulated gateway keeps to two machines of under 1 GiB.
MEMORY_MB = 768
SMALL_GATEWAY = {"max_sessions": 2, "start_timeout_s": 300, "save_timeout_s": 150}


def shrink(profile):
    def capped(limits):
        return limits | {"memory_mb": min(limits.get("memory_mb", MEMORY_MB), MEMORY_MB)}

    return profile | {
        key: capped(profile.get(key, {})) for key in ("limits", "ceilings", "build_limits")
    }


def isolate(profile):
    if profile.get("devices") or profile.get("gpus") or "isolation" in profile:
        return profile
    own = {key: value for key, value in profile.items() if key not in ("warm", "allow_root")}
    return MACHINE | {"pool": 0} | (shrink(own) if ACCELERATOR == "emulation" else own)


def with_isolation(config):
    if ISOLATION == "jail":
        return config
    assert ISOLATION == "vm", f"there is no isolation {ISOLATION!r}"
    profiles = {name: isolate(each) for name, each in config["profiles"].items()}
    return (SMALL_GATEWAY if ACCELERATOR == "emulation" else {}) | config | {"profiles": profiles}
