def pytest_runtest_logreport(report):
    """The guest is slow, so a failure is shown at once."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
