"""Remote paths, and `application.paths.base`."""

import pytest

from envelope_engine.core.errors import ConfigError
from envelope_engine.runtime.choice import choose
from support.invalid import ONE
from support.pipelines import command, loaded, pipeline, save, target, write


@pytest.mark.parametrize(
    ("base", "written", "meant"),
    [
        (None, "HDFS://nn:8020//a/b/", "hdfs://nn:8020/a/b"),
        (None, "hdfs:/a", "hdfs:///a"),
        (None, "a/b", "a/b"),
        ("hdfs:///user/etl", "./a/../b", "hdfs:///user/etl/b"),
        ("hdfs://nn/user/etl", "/data/b", "hdfs://nn/data/b"),
        ("hdfs://nn/user/etl", "file:/data/b", "/data/b"),
        ("hdfs://nn/user/etl", "s3://bucket/b", "s3a://bucket/b"),
        ("s3://bucket", "b", "s3a://bucket/b"),
    ],
)
def test_where_a_path_leads(base, written, meant):
    documents = pipeline({"a": ONE | write(written)}, application={"paths": {"base": base}})
    found = loaded(documents, target(type="CHECKS", config={"path": f"{written}/../dq" if "hdfs" in meant else "dq"}))
    assert found.spec.steps["a"].output.path == meant
    assert found.targets[0].folder.startswith("hdfs") == ("hdfs" in (base or "") + meant)
    assert choose(found, None).runtime == ("spark" if "hdfs" in (base or "") + meant else "native")


@pytest.mark.parametrize(
    ("base", "written", "words"),
    [("data", "a", "paths.base: expected a path in s3://"), (None, "hdfs://nn/a:b", "allows no ':'")],
)
def test_a_wrong_one_is_explained(base, written, words):
    with pytest.raises(ConfigError, match=words):
        loaded(pipeline({"a": ONE | write(written)}, application={"paths.base": base}))


@pytest.mark.parametrize("base", [None, "hdfs:///user/etl"])
def test_beside_a_hadoop_configuration_a_local_path_gives_a_warning(monkeypatch, base):
    monkeypatch.setenv("HADOOP_CONF_DIR", "conf")
    done = command("validate", save(pipeline({"a": ONE | write("/data/out")}, application={"paths.base": base})))
    assert ("if they mean HDFS" in done.stderr) == (base is None)
