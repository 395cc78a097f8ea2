"""A client for cellblock's /v1 API. Only `cellblock.jupyter` needs more than Python itself."""

from .changes import Change
from .client import Client
from .commands import Commands, Process
from .errors import (
    APIError,
    CommandFailed,
    Conflict,
    ConnectionFailed,
    ConnectionLost,
    DiskFull,
    Error,
    ExecutionFailed,
    Forbidden,
    InvalidRequest,
    NotFound,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from .files import Files, Workspace
from .job import Job
from .models import (
    Cell,
    CellError,
    Checkpoint,
    Column,
    Command,
    Completion,
    Event,
    ExceededLimit,
    Execution,
    FileInfo,
    Inspection,
    KernelSpec,
    Profile,
    SessionInfo,
    Snapshot,
    Table,
    Variable,
    WorkspaceInfo,
)
from .notebook import Notebook
from .session import Session

__version__ = "0.1.0"

__all__ = [
    "APIError",
    "Cell",
    "CellError",
    "Change",
    "Checkpoint",
    "Client",
    "Column",
    "Command",
    "CommandFailed",
    "Commands",
    "Completion",
    "Conflict",
    "ConnectionFailed",
    "ConnectionLost",
    "DiskFull",
    "Error",
    "Event",
    "ExceededLimit",
    "Execution",
    "ExecutionFailed",
    "FileInfo",
    "Files",
    "Forbidden",
    "Inspection",
    "InvalidRequest",
    "Job",
    "KernelSpec",
    "NotFound",
    "Notebook",
    "Process",
    "Profile",
    "Session",
    "SessionInfo",
    "Snapshot",
    "Table",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Variable",
    "Workspace",
    "WorkspaceInfo",
]
