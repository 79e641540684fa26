from evaldsl.backend import BackendError, Fault, Reply


class EchoBackend:
    concurrency, timeout, keeps_format, free = 8, 10.0, True, True
    address, secrets = None, ()

    def __init__(self, endpoint):
        self.model = endpoint.model

    def check(self):
        pass

    async def start(self):
        if self.model != "echo":
            raise BackendError(Fault.UNKNOWN_MODEL, f"there is no model `{self.model}`")

    async def send(self, request):
        if request.kind != "chat":
            raise BackendError(Fault.UNSUPPORTED, f"`echo` gives no {request.kind}")
        return Reply(request.messages[-1]["content"])

    def is_outdated(self, request, reply):  # backends that were written for an earlier release may have this
        return True

    async def close(self):
        pass
