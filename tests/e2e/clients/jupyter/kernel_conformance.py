"""jupyter_kernel_test's suite, for the kernelspec that test_local_tools.py installs, or for a
kernel of the gateway at JUPYTER_GATEWAY_URL."""

import os
import unittest

import jupyter_kernel_test
from jupyter_core.utils import ensure_async, run_sync

SAMPLES = {
    "kernel_name": "cellblock-python3",
    "language_name": "python",
    "file_extension": ".py",
    "code_hello_world": "print('hello, world')",
    "code_stderr": "import sys; print('oh', file=sys.stderr)",
    "completion_samples": [{"text": "zi", "matches": {"zip"}}],
    "complete_code_samples": ["x = 1"],
    "incomplete_code_samples": ["for x in y:"],
    "invalid_code_samples": ["1 = = 2"],
    "code_page_something": "len?",
    "code_generate_error": "1 / 0",
    "code_execute_result": [{"code": "6 * 7", "result": "42"}],
    "code_display_data": [
        {"code": "display({'text/html': '<b>x</b>'}, raw=True)", "mime": "text/html"}
    ],
    "code_history_pattern": "6*7",
    # "range" fails on ipykernel itself, which numbers the current session 0.
    "supported_history_operations": ("tail", "search"),
    "code_inspect_sample": "len",
    "code_clear_output": "from IPython.display import clear_output; clear_output()",
}


def start_on_gateway(kernel_name):
    from cellblock.jupyter import KernelManager

    async def start():
        await manager.start_kernel()
        client = manager.client()
        await ensure_async(client.start_channels())
        await ensure_async(client.wait_for_ready())
        return client

    manager = KernelManager()
    client = run_sync(start)()
    client.get_shell_msg = run_sync(client.get_shell_msg)
    client.get_iopub_msg = run_sync(client.get_iopub_msg)
    manager.shutdown_kernel = run_sync(manager.shutdown_kernel)
    return manager, client


if "JUPYTER_GATEWAY_URL" in os.environ:
    jupyter_kernel_test.start_new_kernel = start_on_gateway

Conformance = type("Conformance", (jupyter_kernel_test.KernelTests,), SAMPLES)

if __name__ == "__main__":
    unittest.main()
