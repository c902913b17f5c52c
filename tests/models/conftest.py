import pytensor
import pytest
from pytensor.compile.mode import Mode


@pytest.fixture(autouse=True)
def interpreted(request):
    """Compiling takes seconds a graph, so only the slow tests, which sample, do it."""
    slow = request.node.get_closest_marker("slow")
    with pytensor.config.change_flags(**({} if slow else {"mode": Mode("py", None), "cxx": ""})):
        yield
