"""The harness that the end-to-end tests and the benchmark share. See docs/development.md."""

from .channels import V1, Channels, Execution, Message
from .gateway import Gateway
from .host import BUILD, KERNEL_ENV, ROOT, require, wait_for
from .http import Http, Response
from .kernel import Kernel
from .kernelspec import IPYKERNEL, write_kernelspec
from .process import Process
from .scratch import Scratch

__all__ = [
    "BUILD",
    "IPYKERNEL",
    "KERNEL_ENV",
    "ROOT",
    "V1",
    "Channels",
    "Execution",
    "Gateway",
    "Http",
    "Kernel",
    "Message",
    "Process",
    "Response",
    "Scratch",
    "require",
    "wait_for",
    "write_kernelspec",
]
