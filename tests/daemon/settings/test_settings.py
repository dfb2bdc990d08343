import pytest

from hoped.errors import HopedError
from hoped.settings import load_settings


@pytest.fixture
def toml(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "hoped.toml").write_text(text, encoding=encoding)
        return path

    return write


def test_options_beat_variables_which_beat_the_file(toml, monkeypatch):
    path = toml('dim = 8\ntol = 0.01\nhalf-life = "7d"\n[fields]\nsource = "a.b"\ntarget = "c"', "utf-8-sig")
    for name, value in {"CONFIG": path, "DIM": 16, "TOL": 0.02, "FIELDS_TARGET": "d", "RADE_DIM": 5}.items():
        monkeypatch.setenv(f"HOPED_{name}", str(value))
    settings = load_settings(dim=32, tol=None)
    assert (settings.dim, settings.tol, settings.half_life, settings.rade_dim) == (32, 0.02, 7 * 86400, 5)
    assert (settings.fields.source, settings.fields.target) == ("a.b", "d")


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("1.5 s", 1.5), ("1h30m", 5400), ("90", 90), (2, 2)])
def test_durations(text, seconds):
    assert load_settings(window=text).window == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('windwo = "1d"', r"windwo in .*hoped.toml: no such setting; did you mean window\?"),
        ('[kafka]\nuser = "x"', r"kafka.user in .*did you mean kafka.username"),
        ('window = "1 month"', "window in .*is no duration"),
        ("window = true", "window in .*is no duration"),
        ('refresh_every = "99999999w"', "refresh_every in .*less than"),
        ('[kafka.options]\nssl_password = "x"', "keep secrets out"),
        ('types = "user"\n[[inputs]]\ninput = "a"', r"^types in [^\n]*like user,item[^\n]*$"),
        ('inputs = ["a", "b"]', "a table of its own"),
        ('[inputs]\ninput = "a"', "a table of its own"),
        ('[[input]]\ninput = "a"\n[[input]]\ninput = "b"', "a table of its own"),
        ('input = "a"\n[[inputs]]\ninput = "b"', "not both"),
        ('input = ["kafka://a/t", "kafka://b/t"]', "two inputs are called 't'"),
        ('input = ["a", "b"]\nbackfill = "c"', "a backfill belongs to one input"),
        ('[[inputs]]\ninput = "a"\nwieght = 2', r"wieght of input 1 in .*did you mean weight\?"),
        ("dim = 0", "dim in .*greater than or equal to 1"),
        ("dim = ", r"hoped.toml.*line 1"),
        ('half-life = "1d"\nhalf_life = "2d"', "half_life twice"),
        ('beta = 0.1\nproximity = "adamic-adar"', "beta belongs to the proximity katz"),
        ('_env_file = "x"', "no such setting"),
    ],
)
def test_a_bad_file_names_the_key_and_the_cause(toml, text, message):
    with pytest.raises(HopedError, match=message):
        load_settings(toml(text + "\n"))


def test_a_misspelt_variable_is_refused_but_those_of_kubernetes_pass(monkeypatch):
    for name in ("HOPED_PORT", "HOPED_KAFKA_PORT", "HOPED_SERVICE_HOST", "HOPED_REPLICA_PORT_8080_TCP_ADDR"):
        monkeypatch.setenv(name, "x")
    assert load_settings().dim == 64
    monkeypatch.setenv("HOPED_HALFLIFE", "7d")
    with pytest.raises(HopedError, match="did you mean HOPED_HALF_LIFE"):
        load_settings()


def test_secrets_stay_out_of_files_errors_and_reprs(toml, monkeypatch):
    with pytest.raises(HopedError, match="password_file") as refusal:
        load_settings(toml('[kafka]\npassword = "s3cret"'))
    kafka = {"SECURITY_PROTOCOL": "SASL_SSL", "SASL_MECHANISM": "PLAIN", "USERNAME": "u", "PASSWORD": "s3cret"}
    for name, value in kafka.items():
        monkeypatch.setenv(f"HOPED_KAFKA_{name}", value)
    monkeypatch.setenv("HOPED_TOKEN", "s3cret")
    settings = load_settings()
    assert settings.kafka.password.get_secret_value() == "s3cret"
    assert "s3cret" not in f"{refusal.value} {settings!r}"


def test_inputs_inherit_from_the_top_whichever_layer_gives_them(toml, monkeypatch):
    path = toml('types = "user,item"\n[fields]\nsource = "u"\ntime = "at"')
    monkeypatch.setenv("HOPED_INPUTS", '[{"input": "a"}, {"input": "b", "types": "none", "fields": {"source": "v"}}]')
    own = [(entry.types, entry.fields.source, entry.fields.time) for entry in load_settings(path).all_inputs]
    assert own == [("user,item", "u", "at"), ("none", "v", "at")]
    monkeypatch.delenv("HOPED_INPUTS")
    inputs = load_settings(path, input=["kafka://h/views", "./b.csv"]).all_inputs
    assert [(entry.label, entry.types) for entry in inputs] == [("views", "user,item"), ("b.csv", "user,item")]
