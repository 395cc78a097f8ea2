import pytest

from support.v1 import Session


@pytest.mark.parametrize("has_variables", [False, True])
def test_a_snapshot_whose_files_do_not_fit_gives_507(gateway, has_variables):
    with Session.create(gateway) as session:
        if has_variables:
            session.value("n = 1")
        session.files.put("bulk", b"x" * (3 << 20)).expect(201)
        session.post("/snapshots", {"name": "bulky"}).expect(201)
    gateway.post("/v1/sessions", {"snapshot": "bulky", "limits": {"disk_mb": 2}}).expect(507)
    gateway.delete("/v1/snapshots/bulky").expect(204)
