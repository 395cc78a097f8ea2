from functools import cached_property

from .channels import Channels


class Kernel:
    """A kernel that exists behind the Jupyter API of `http`."""

    def __init__(self, http, kernel_id):
        self.id = kernel_id
        self.path = f"/api/kernels/{kernel_id}"
        self._http = http
        self._connections = []

    @classmethod
    def start(cls, http, name=None, env=None):
        body = {"name": name} | ({"env": env} if env else {})
        return cls(http, http.post("/api/kernels", body).expect(201).json["id"])

    @property
    def model(self):
        return self._http.get(self.path).expect(200).json

    def connect(self, **options):
        """Opens another WebSocket, with the options of `Channels`."""
        self._connections.append(Channels(self._http, self.id, **options))
        return self._connections[-1]

    @cached_property
    def channels(self):
        """The connection that `execute` uses, opened when first needed."""
        return self.connect()

    def execute(self, code, **content):
        return self.channels.execute(code, **content)

    def interrupt(self):
        self._http.post(f"{self.path}/interrupt").expect(204)

    def restart(self):
        return self._http.post(f"{self.path}/restart").expect(200).json

    def close(self):
        """Closes the connections, and deletes the kernel unless it has already gone."""
        for channels in self._connections:
            channels.close()
        assert self._http.delete(self.path).status in (204, 404)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
