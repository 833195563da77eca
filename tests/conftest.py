import os

from hypothesis import HealthCheck, settings

# Keras reads this once, at import. The other backends run in processes of their own.
os.environ.setdefault("KERAS_BACKEND", "jax")

_PATIENT = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=24, derandomize=True, **_PATIENT)
settings.register_profile("ci", max_examples=150, derandomize=True, **_PATIENT)
settings.register_profile("thorough", max_examples=3000, derandomize=False, **_PATIENT)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionfinish(session):
    """CI installs every framework, so there a skip is a failure, unless it lacks data or a GPU."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and os.environ.get("NOTHING_MISSING"):
        skips = (str(report.longrepr) for report in reporter.stats.get("skipped", []))
        if any("shared/data" not in reason and "needs a GPU" not in reason for reason in skips):
            session.exitstatus = 1
