import signal
import subprocess
import sys
import warnings

import pandas as pd
import pytest
from conftest import BUILD, site_files
from hubs import until

import hansa


def test_python_reaches_the_sites_of_a_hub(hubs):
    files, hub = site_files("hospitals")[:2], hubs()
    east, _ = hub.join(files, "--label=ill")
    rows = pd.concat(map(pd.read_csv, files))
    masked = {"hub": hub.folder, "secure_aggregation": True}
    assert hansa.analyze("mean", column="age", **masked).result == pytest.approx(rows.age.mean())
    fit = hansa.fit("glm", formula="weight ~ 1", **masked)
    assert fit.coefficients["estimate"].iloc[0] == pytest.approx(rows.weight.mean())
    run = hansa.train(hub=hub.folder, features=["age", "marker"], test_fraction=0)
    with pytest.warns(match="flatter"):
        assert run.model.evaluate(hub=hub.folder, sites=["east"])["accuracy"] > 0.7
    assert len(hansa.command("data", hub=hub.folder)[-1]["sites"]) == 2

    # The owner answers only once the analyst has been told of the wait.
    def approve(message, *_):
        assert "waiting for the owner of site 'east'" in str(message)
        (request,) = until(lambda: hansa.command("site", "requests", state=east.state))
        hansa.command("site", "approve", request["id"], state=east.state)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = approve
        answer = hansa.analyze("count", where="age>55", hub=hub.folder, sites="east")
    assert answer.result == (pd.read_csv(files[0]).age > 55).sum()


@pytest.mark.parametrize(
    ("library", "status"), [(BUILD / "libhansa-grpc.so", 0), ("libcrypto.so.3", -signal.SIGABRT)]
)
def test_openssl_is_not_freed_at_exit_under_the_threads_of_grpc(library, status):
    """The script aborts if OpenSSL cleans up, as it does when it is loaded alone."""
    script = f"""
import ctypes, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
library, add_all_digests = ctypes.CDLL({str(library)!r}), ctypes.c_uint64(8)
assert library.OPENSSL_init_crypto(add_all_digests, None) == 1
assert library.OPENSSL_atexit(ctypes.CDLL(None).abort) == 1
"""
    assert subprocess.run([sys.executable, "-IS", "-c", script], check=False).returncode == status
