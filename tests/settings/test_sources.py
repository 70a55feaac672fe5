import pytest

from proxy.errors import SettingsError
from proxy.settings import Sources


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "effortgate.toml").write_bytes(text.encode(encoding))
        return tmp_path / "effortgate.toml"

    return write


def test_flag_then_environment_then_console_then_file(file, monkeypatch):
    monkeypatch.setenv("EFFORTGATE_PORT", "2")
    monkeypatch.setenv("EFFORTGATE_EFFORT__FLOOR", "high")
    config = file('port = 3\n[effort]\nfloor = "max"\nlevel = "low"\nshadow = true')
    sources = Sources.read(config, {"port": 1, "host": None})
    settings = sources.settings({"effort.floor": "low", "effort.level": "max"})
    assert (settings.port, settings.effort.floor, settings.effort.level, settings.effort.shadow) == (
        1,
        "high",
        "max",
        True,
    )
    assert [sources.is_locked(name) for name in ("effort.floor", "effort.level", "host")] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[verifier]\ntreshold = 0.5", "Unknown setting verifier.treshold. Did you mean verifier.threshold?"),
        ("[verfier]\nmode = 'strict'", "Did you mean verifier?"),
        ("threshold = 0.5", "Did you mean verifier.threshold?"),
        ("[upstreams.a]\nurl = 'openai'\napikey = 'sk-secret'", "Did you mean upstreams.a.api_key?"),
        ("[upstreams.a]\nurl = 'api.openai.com/v1'", "starts with http"),
        ("[upstreams.a]\nurl = 'https://me:sk-secret@host/v1'", "a key belongs in api_key"),
        ("[upstreams.a]\nurl = 'openai'\nfallbacks = ['b']", "'b', which is not an upstream"),
        ("[effort]\nfloor = 'max'\nceiling = 'low'", "floor (max) is above ceiling (low)"),
        ("[effort]\nlevel = auto", "line 2"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(file, text, message):
    with pytest.raises(SettingsError) as refused:
        Sources.read(file(text)).settings()
    assert message in refused.value.message
    assert "sk-secret" not in refused.value.message


def test_a_misspelt_variable_stops_start_up_but_kubernetes_own_do_not(monkeypatch):
    monkeypatch.setenv("EFFORTGATE_PORT", "tcp://127.0.0.2:8484")
    monkeypatch.setenv("EFFORTGATE_SERVICE_HOST", "127.0.0.2")
    monkeypatch.setenv("EFFORTGATE_PORT_8484_TCP_ADDR", "127.0.0.2")
    assert Sources.read().settings().port == 8484
    monkeypatch.setenv("EFFORTGATE_BADGE_MODE", "off")
    with pytest.raises(SettingsError, match=r"Did you mean badge\.mode"):
        Sources.read().settings()


def test_lists_in_variables_are_json_or_comma_separated(monkeypatch):
    monkeypatch.setenv("EFFORTGATE_VERIFIER__FINISH_TOOLS", "done, submit")
    monkeypatch.setenv("EFFORTGATE_ALLOWED_HOSTS", '["a", "b"]')
    settings = Sources.read().settings()
    assert (settings.verifier.finish_tools, settings.allowed_hosts) == (("done", "submit"), ("a", "b"))


def test_a_file_as_windows_saves_it(file, tmp_path):
    assert Sources.read(file('data_dir = "data"\r\n', "utf-8-sig")).settings().data_dir == tmp_path / "data"
    with pytest.raises(SettingsError, match="not UTF-8"):
        Sources.read(file("port = 1", "utf-16"))


def test_a_key_for_an_upstream_that_serve_will_name_stops_no_other_command(monkeypatch):
    monkeypatch.setenv("EFFORTGATE_UPSTREAMS__DEFAULT__API_KEY", "sk-held")
    assert Sources.read().settings().upstreams == {}
    named = Sources.read(None, {"upstreams.default.url": "openai"}).settings()
    assert named.upstreams["default"].api_key.get_secret_value() == "sk-held"
