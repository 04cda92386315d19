import inspect

import pytest

import labctl
from labctl import Choice, Column, Plot, Quantity
from labctl.analysis.core.registry import all_analyses
from labctl.analysis.tables.plot_tables import _DERIVATIONS
from labctl.plugins import all_procedures
from procedures.framework.declarations import RUN_OPTIONS
from procedures.framework.procedure import PROCEDURES

BENCH = "sim:b1500:resistor"
STREAMS = {"reads": {"time": Column("s"), "current": Column("A")}}


@pytest.fixture(autouse=True)
def own_catalogue(monkeypatch):
    monkeypatch.setattr(PROCEDURES, "plugged_in", {})


def declare(base=labctl.Procedure, /, **body):
    usual = {"__module__": "mine", "name": "mine", "streams": STREAMS, "acquire": lambda self: None}
    return type("Mine", (base,), usual | body)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"plots": (Plot("I", "reads", "time", ("curent",)),)}, "Did you mean 'current'"),
        ({"plots": (Plot("I", "reads", "tim", ("current",)),)}, "Did you mean 'time'"),
        ({"plots": (Plot("I", "reads", "time", ("current",), split="cycle"),)}, "column 'cycle'"),
        ({"plots": (Plot("I", "reads", "time", ("current",), "point"),)}, "Did you mean 'points'"),
        ({"plots": (Plot("I", "reads", "time", "current"),)}, "needs a comma"),
        ({"plots": Plot("I", "reads", "time", ("current",))}, "needs a comma"),
        ({"analysis": "resistance"}, "Did you mean 'analyses'"),
        ({"plot": (Plot("I", "reads", "time", ("current",)),)}, "Did you mean 'plots'"),
        ({"plans": lambda self: []}, "Did you mean 'plan'"),
        ({"roles": "smu"}, "needs a comma"),
        ({"analyses": "resistance"}, "needs a comma"),
        ({"streams": {"reads": {"time": "s"}}}, "must give a Column"),
        ({"level": Quantity("", "V", profile="read.voltge")}, "Did you mean 'read.voltage'"),
    ],
)
def test_a_slip_is_refused_when_the_class_is_made(body, cause):
    with pytest.raises(labctl.Refused, match=f"^Mine: .*{cause}"):
        declare(**body)
    assert "mine" not in PROCEDURES


def test_no_parameter_can_be_swallowed_or_hide_a_member():
    options = inspect.signature(labctl.run).parameters.keys() - {"parameters"}
    assert options == set(RUN_OPTIONS)
    ready = declare()(labctl.open_bench(BENCH))
    with ready.bench:
        ready.perform()
    members = {name for name in dir(ready) if not name.startswith("_") and name.islower()}
    assert {"summary", "rng", "status", "record", "values", "name"} <= members
    for name in options | members:
        with pytest.raises(labctl.Refused, match=f"cannot be named '{name}'"):
            declare(**{name: Quantity("", "V", 1)})
    with pytest.raises(labctl.Refused, match="cannot be named 'requests'"):
        declare(labctl.Measurement, requests=labctl.Count("", 1))


def test_what_is_sound_is_left_alone():
    base = declare(labctl.Measurement, level=1.0, plots=property(lambda self: ()))
    kind = declare(base, level=Quantity("", "V", profile="forming.voltage"), bias=labctl.Flag(""))
    assert {"level", "bias"} <= kind.declared().keys()


def test_what_a_method_declares_is_checked_once_there_is_a_bench():
    kind = declare(
        declare_streams=lambda self: {"reads": {"time": Column("s"), "charge": Column("C")}},
        plots=(Plot("I", "reads", "time", ("current",)),),
    )
    with labctl.open_bench(BENCH) as bench:
        sent = bench.cost.bus_messages
        with pytest.raises(labctl.Refused, match="no column 'current'"):
            labctl.run(kind, bench)
        assert bench.cost.bus_messages == sent


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [(None, "HRS"), ("lrs", "LRS"), (" LRS", "LRS"), ("MV", "MV"), ("auto", "Auto"), (4, "4")],
)
def test_every_choice_can_be_chosen(typed, chosen):
    kind = declare(state=Choice("", ("HRS", "LRS", "mV", "MV", "Auto", 4), "HRS"))
    assert kind(None, state=typed).state == chosen
    with pytest.raises(labctl.Refused, match="no choice 'mv'"):
        kind(None, state="mv")


@pytest.mark.parametrize("name", sorted(all_procedures().keys() & PROCEDURES.built_in.keys()))
def test_built_in_procedures_draw_only_what_they_have_whatever_is_chosen(name):
    kind, variants = PROCEDURES.built_in[name], [{}]
    for key, parameter in kind.declared().items() if name != "bayesnn" else ():  # it loads data
        words = (True, False) if isinstance(parameter, labctl.Flag) else ()
        variants += [{key: word} for word in getattr(parameter, "choices", words)]
    with labctl.open_bench(kind.default_bench) as bench:
        for values in variants:
            try:
                ready = kind(bench, **values)
            except labctl.Refused as refusal:
                assert "plot" not in str(refusal)  # it may need other values, or another bench
                continue
            assert set(ready.declare_analyses()) <= all_analyses().keys()
            sources = {*ready.declare_streams(), *_DERIVATIONS}
            assert {plot.stream for plot in ready.declare_plots()} <= sources


def test_a_procedure_that_does_nothing_is_refused_before_it_makes_a_file(tmp_path):
    with pytest.raises(labctl.Refused, match="no method `acquire`"):
        labctl.run(declare(acquire=labctl.Procedure.acquire), BENCH, out=tmp_path / "run.h5")
    assert not list(tmp_path.glob("*.h5"))


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda: labctl.register_analysis(lambda run: {}), "needs a name"),
        (lambda: labctl.Result([labctl.Value("a", 1)]), "one by one"),
        (lambda: labctl.Value("drop", 5, "mV"), "Give drop in 'V'"),
        (lambda: type("Idle", (labctl.UpdateRule,), {"name": "idle"}), "no method `apply`"),
    ],
)
def test_slips_in_analyses_and_rules_are_named(slip, cause):
    with pytest.raises(labctl.Refused, match=cause):
        slip()


def test_a_length_keeps_its_unit_in_a_summary():
    stored = labctl.Result(labctl.Value("wavelength", 5e-7, "m")).summary()
    assert labctl.Result.from_summary(stored)["wavelength_m"].unit == "m"


def test_a_finished_sessions_checkpoint_is_read_back_and_a_bad_one_is_named(tmp_path):
    with (
        labctl.open_bench(BENCH) as bench,
        labctl.session(bench, "mine", {}, out=tmp_path / "run.h5") as session,
    ):
        session.checkpoint({"weights": [1.0, 2.0]})
        with pytest.raises(labctl.Refused, match="cannot keep 'best'"):
            session.checkpoint({"best": None})
    assert labctl.load(session.path).checkpoint()["weights"].tolist() == [1.0, 2.0]
