"""Secure aggregation between real processes. The state machine has unit tests of its own."""

import numpy as np
import pytest
from conftest import last, refused
from servers import status_of, workers
from wire import EXECUTOR, Message, field

SUM = ["analyze", "sum", "--column", "age", "--secure-aggregation"]
MASK = 2


def ages(file):
    return sum(int(row.split(",")[0]) for row in file.read_text().splitlines()[1:])


def killing(network, site, phase):
    def kill(method, request):
        if method == "Mask" and Message(request).get(3, 0) == phase:
            site.kill()

    return network.proxy(site, kill)


@pytest.mark.parametrize("phase", range(5))
def test_a_site_is_killed_in_each_phase(network, clinics, phase):
    sites = network.sites(clinics, "--require-secure-aggregation")
    found = last(
        *SUM, "--min-sites", 3, *workers(sites[0], killing(network, sites[1], phase), *sites[2:])
    )
    # Once its masked words have arrived, the others' shares stand in for it.
    assert found["result"] == sum(map(ages, clinics)) - (phase <= MASK) * ages(clinics[1])
    sites[1].start()
    proxies = [killing(network, site, phase) for site in sites[:2]]
    message = refused(*SUM, "--min-sites", 1, *workers(*proxies, *sites[2:]))
    assert "has 2 sites left, and needs 3" in message


def test_what_one_site_sends_is_masked_afresh(network, clinics):
    proxies = [network.proxy(site) for site in network.trusting_sites(clinics)]
    for _ in range(2):
        assert last(*SUM, *workers(*proxies))["result"] == sum(map(ages, clinics))
        last(
            "analyze",
            "histogram",
            "--column",
            "age",
            "--range",
            "0,100",
            "--bins",
            2000,
            "--secure-aggregation",
            *workers(*proxies),
        )
    assert "Compute" not in {method for proxy in proxies for method, _, _ in proxy.calls}
    sent = [
        np.frombuffer(Message(reply)[4].get(2), "<u8")
        for method, request, reply in proxies[0].calls
        if method == "Mask" and Message(request).get(3, 0) == MASK
    ]
    assert ages(clinics[0]) not in sent[0]
    # Nearly all of the true counts are 0, so every bit that is set is the masks'.
    for words in (sent[1], sent[3], sent[1] ^ sent[3]):
        assert len(words) == 2001
        assert abs(np.unpackbits(words.view(np.uint8)).mean() - 0.5) < 0.01


def test_sites_that_were_asked_different_things_refuse(network, clinics):
    sites = network.trusting_sites(clinics)

    def ask_for_less(method, request):
        return request.replace(b"age>19", b"age>59") if method == "CreateValue" else None

    message = refused(
        *SUM, "--where", "age>19", *workers(network.proxy(sites[0], ask_for_less), *sites[1:])
    )
    assert "a different program or broadcast" in message


def test_a_phase_is_answered_once(network, clinics):
    sites = network.sites(clinics)

    def repeat(method, request):
        if method == "Mask" and Message(request).get(3, 0) == 4:
            proxy.channel.unary_unary("/hansa.v1.Site/Mask")(request)
            return request + field(3, 4)
        return None

    proxy = network.proxy(sites[0], repeat)
    assert "that phase is over" in refused(*SUM, *workers(proxy, *sites[1:]))


@pytest.mark.parametrize("remade", ["CreateSelection", "CreateCall"])
def test_a_result_is_masked_once(network, clinics, remade):
    """Selecting it again, or making the same call again, gives no second chance."""
    sites, refusals = network.sites(clinics), []

    def send(method, request):
        return Message(proxy.channel.unary_unary(method)(request)).get(1)

    def mask_again(method, request):
        if method != "Mask" or Message(request).get(3, 0) != 4 or refusals:
            return
        asked = {name: sent for name, sent, _ in proxy.calls}
        selection, executor = asked["CreateSelection"], Message(request).get(2)
        if remade == "CreateCall":
            selection = field(1, send(EXECUTOR + remade, asked[remade])) + field(4, executor)
        value = send(EXECUTOR + "CreateSelection", selection)
        first = field(1, value) + field(2, executor) + field(4, field(1, 4))
        refusals.append(status_of(lambda: send("/hansa.v1.Site/Mask", first)))

    def keep_values(method, request):
        """The call's arguments must still be there to be used again."""
        mask_again(method, request)
        return field(2, b"") if method == "Dispose" else None

    proxy = network.proxy(sites[0], keep_values)
    assert last(*SUM, *workers(proxy, *sites[1:]))["result"] == sum(map(ages, clinics))
    assert refusals[0][0] == "PERMISSION_DENIED" and "only once" in refusals[0][1]
