"""How the operator reaches the API server. The receiver stands in for the server, or for a proxy before it."""

import pytest
import yaml
from kubernetes import config

from envelope_operator.kube.api import Api
from envelope_operator.model.resources import EVENTS
from support.webhook_receiver import WebhookReceiver


@pytest.mark.parametrize("has_proxy", [False, True])
def test_only_a_proxy_is_given_the_whole_url(tmp_path, monkeypatch, has_proxy):
    with WebhookReceiver() as receiver:
        address = f"http://127.0.0.1:{receiver.server_port}"
        cluster = {"server": "http://cluster.example.com/k8s", "proxy-url": address}
        written = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster if has_proxy else {"server": f"{address}/k8s"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        }
        (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(written))
        monkeypatch.setattr(config, "load_config", lambda **given: config.load_kube_config(str(kubeconfig), **given))
        Api(connections=1).create(EVENTS, {"metadata": {"namespace": "team"}})
    [target] = receiver.targets
    assert target.startswith(f"{'http://cluster.example.com' * has_proxy}/k8s/api/v1/namespaces/team/events?")
