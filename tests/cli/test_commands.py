import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import pomdp_learn as pl
from pomdp_learn.cli.main import main


@pytest.fixture
def run(capsys):
    def command(line):
        main([*shlex.split(line), "--json"])
        return json.loads(capsys.readouterr().out)

    return command


def test_learn_then_evaluate_show_and_resume(run):
    learned = run(
        "learn shuttle --learner dual-rpr --set u1=20 --episodes 50 --oracle planner --query-cost 3"
    )
    assert learned["episodes"] == 50 < learned["queries"] < learned["steps"]
    files = {path.name for path in Path(learned["folder"]).iterdir()}
    assert files >= {"policy.npz", "curve.csv", "curve.png", "settings.json", "checkpoint.npz"}
    policy = f"{learned['folder']}/policy.npz"
    assert run(f"evaluate {policy} shuttle")["value"] == learned["value"]
    assert run(f"show {policy}")["edges"]
    assert run(f"learn --resume {learned['folder']}") == learned


def test_simulate_fit_and_evaluate_on_a_log(run):
    assert run("simulate shuttle --steps 4000 --out log.csv")["steps"] == 4000
    Path("log.csv").write_text(Path("log.csv").read_text().replace("reward", "Pay"))
    fitted = run("fit log.csv --column reward=pay --out fitted")
    assert fitted["interval"][0] < fitted["value"] < fitted["interval"][1]
    assert run("evaluate fitted --log log.csv --column reward=pay")["value"] == pytest.approx(
        8.1, abs=0.4
    )


def test_info_solve_and_convert(run):
    main(["convert", "tiger", "tiger.pomdp"])
    facts = run("info tiger.pomdp")
    assert [facts[key] for key in ("states", "actions", "observations", "discount")] == [
        3,
        3,
        2,
        0.95,
    ]
    assert facts["random_value"] == pytest.approx(-44.39, abs=0.005)
    assert run("info tiger --continuing")["homing_time"] == 2
    bounds = run("solve tiger.pomdp --time 5 --out tiger.alpha")
    assert bounds["lower"] <= 3.7702 <= bounds["upper"] + 1e-4
    main(["convert", "tiger.alpha", "graph.pg", "--problem", "tiger.pomdp"])
    assert run("evaluate graph.pg tiger.pomdp")["value"] == pytest.approx(3.7702, abs=1e-4)


@pytest.mark.parametrize(
    "line",
    [
        "solve tiger --out mine.alpha",
        "solve tiger --out mine.pg",
        "show x.npz --out mine.alpha",
        "simulate tiger --out mine.alpha",
        "convert x.npz mine.alpha",
    ],
)
def test_no_file_is_replaced_unasked(line, capsys):
    Path("mine.alpha").write_text("mine")
    with pytest.raises(SystemExit):
        main(shlex.split(line))
    assert "mine.alpha exists" in capsys.readouterr().err
    assert Path("mine.alpha").read_text() == "mine"


@pytest.mark.parametrize(
    "line",
    [
        "convert mine.pomdp ./mine.pomdp",
        "convert {here}/mine.alpha mine.pg --problem mine.pomdp",
        "show mine.json --format text --out mine.json",
        "show folder --format text --out folder/policy.npz",
        "simulate tiger --policy mine.json --out mine.json",
    ],
)
def test_not_even_overwrite_replaces_an_input(line, capsys):
    problem = pl.make("tiger", continuing=True)
    pl.convert(problem, "mine.pomdp")
    policy = pl.solve(problem, rounds=1).policy
    Path("folder").mkdir()
    for name in "mine.alpha", "mine.json", "folder/policy.npz":
        pl.save(policy, name, problem)
    with pytest.raises(SystemExit):
        main([*(word.format(here=Path.cwd()) for word in line.split()), "--overwrite"])
    assert "would replace the input" in capsys.readouterr().err


def test_reproduce(run):
    assert len(run("reproduce figure-2 --seeds 1 --jobs 1")["summary"]) == 14
    assert Path("runs/figure-2/report.html").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn tigre", "Did you mean 'tiger'"),
        ("learn tiger --steps 0", "steps must be"),
        ("learn tiger --set max_state=3", "Did you mean 'max_states'"),
        ("learn tiger --set max_states=many", "max_states must be"),
        ("learn tiger --learner homing-tree", "continuing"),
        ("learn tiger --continuing --episodes 4", "no episodes"),
        ("learn tiger --oracle planer", "Did you mean 'planner'"),
        ("learn tiger --seed -1", "seed must be"),
        ("learn --resume nowhere", "no checkpoint"),
        ("learn --resume nowhere --seed 1", "cannot take --seed"),
        ("info missing.pomdp", "missing.pomdp: No such file"),
        ("solve FrozenLake-v1", "known model"),
        ("fit missing.csv", "missing.csv: No such file"),
        ("show x.alpha", "--problem"),
        ("simulate tiger --out nowhere/log.csv", "nowhere/log.csv: No such file"),
    ],
)
def test_bad_input_exits_with_one_message_and_leaves_nothing(line, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(shlex.split(line))
    output = capsys.readouterr()
    assert (stop.value.code, output.out) == (2, "")
    assert message in output.err.splitlines()[-1]
    assert not list(Path().iterdir())


def test_a_person_answers_by_name_and_sees_the_cost(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("open\nLIS\nopen-left\n"))
    main(
        shlex.split(
            "learn tiger --learner rpr --set rate=1 --oracle ask --query-cost 2 --steps 2 --json"
        )
    )
    output = capsys.readouterr()
    assert json.loads(output.out)["queries"] == 2
    for words in (
        "unknown action 'open'",
        "did listen, got -1, saw tiger-",
        "Question 2 costs 2; 2 spent",
    ):
        assert words in output.err


def test_live_survives_a_kill():
    def serve(*options):
        command = [sys.executable, "-m", "pomdp_learn", "live", *options]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(process, **request):
        print(json.dumps(request), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    with serve("--actions", "go,stay", "--observations", "é,b", "--out", "kept") as process:
        assert ask(process, op="start", observation="é")["action"] in ("go", "stay")
        assert (
            "unknown observation" in ask(process, op="observe", observation="c", reward=1)["error"]
        )
        last = ask(process, op="observe", observation="b", reward=1)
        process.kill()
    with serve("--resume", "kept") as process:
        assert ask(process, op="status") == last
        assert ask(process, op="result")["steps"] == 1
    assert process.returncode == 0


def test_help_loads_no_compiler():
    code = "import sys; import pomdp_learn.cli.main; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
