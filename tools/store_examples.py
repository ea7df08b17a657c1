"""Write one small example of each saved file and folder, with whichever release is imported.

    python tools/store_examples.py tests/stored/version-2

An example that is already there is kept. facts.json records what this release finds in each, and
tests/core/test_stored.py requires later releases to find the same.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import pomdp_learn as pl

STUDY = """\
seeds = 2
steps = 200
continuing = true
problems = ["tiger.pomdp"]
learners = [
    { name = "latent" },
    { name = "homing-tree", max_horizon = 2, homing = ["open-left"] },
]
"""
_NEVER_READ_BACK = shutil.ignore_patterns(".lock", "*.png", "*.html")


class Interruption(Exception):
    """Raised from a progress callback, to stop a run where it stands."""


def belief_policy(path):
    pl.solve("tiger").policy.save(path)


def controller(path):
    pl.distil(pl.solve("tiger").policy).controller.save(path)


def agent(path, learner="latent", steps=150, awaiting=False, **options):
    env = pl.make("tiger", continuing=options.get("continuing", False))
    spaces = {"actions": env.action_space, "observations": env.observation_space}
    live = pl.Agent(learner, **spaces, **options)
    live.start(env.reset(seed=0)[0])
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(live.act())
        live.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            live.start(env.reset()[0])
    if awaiting:
        live.act()
    live.save(path)


def wander(live, steps):
    """Run an agent among 60 rooms, shown as rows, and return its actions. It may rest only in
    even rooms."""
    room, taken = 0, []

    def shown():
        return {"wing": f"wing-{room // 6}", "door": room % 6}

    live.start(shown(), restart=True)
    for step in range(steps):
        taken.append(live.act())
        room = {"back": 7 * room + 1, "on": room + 11, "rest": room}[taken[-1]] % 60
        paid, allowed = room % 7 == 3, [1, 1, room % 2 == 0]
        live.observe(shown(), float(paid), truncated=step % 50 == 49, allowed=allowed)
        if step % 50 == 49:
            room = 0
            live.start(shown())
    return " ".join(taken)


def row_agent(path):
    """It has an encoder, masks and a cloned model, and is exploring by counts."""
    columns = {"wing": "label", "door": "number"}
    live = pl.Agent(actions=["back", "on", "rest"], observations=columns)
    wander(live, 220)
    while type(live.state.session.runner.behaviour.policy).__name__ != "CountBasedPolicy":
        assert live.steps < 1000, "it no longer explores by counts here"
        wander(live, 15)
    live.save(path)


def checkpoint(path, learner, problem="tiger", steps=450, **options):
    with tempfile.TemporaryDirectory() as folder:
        pl.learn(problem, learner, steps=steps, out=folder, **options)
        shutil.copy(Path(folder, "checkpoint.npz"), path)


def learn_folder(path):
    pl.learn("tiger", steps=200, continuing=True, out=path)


def advised_folder(path):
    pl.write_log(pl.simulate("tiger", steps=60), "start.csv")
    oracle = pl.solve("tiger").policy
    pl.learn("tiger", pl.DualRPR(regions=3), steps=100, oracle=oracle, log="start.csv", out=path)


def fit_folder(path):
    pl.write_log(pl.simulate("tiger", steps=600), "log.csv")
    pl.fit("log.csv", out=path)


def live_folder(path):
    """The first process ends by taking a snapshot. The second is killed, and leaves a journal."""
    start = {"op": "start", "observation": "quiet"}
    steps = [
        {"op": "observe", "observation": ("quiet", "loud")[step % 3 == 0], "reward": step % 2}
        for step in range(120)
    ]
    labels = ["--actions", "run,mend", "--observations", "quiet,loud", "--continuing"]
    serve(["--out", path, *labels], [start, *steps])
    serve(["--resume", path], steps[:10], kill=True)


def serve(arguments, requests, kill=False):
    """The replies of `pomdp-learn live` to these requests."""
    command = [sys.executable, "-m", "pomdp_learn", "live", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        replies = []
        for request in requests:
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            replies.append(json.loads(process.stdout.readline()))
        if kill:
            process.kill()
    return replies


def study_folder(path):
    def stop_halfway(share):
        if share >= 0.5:
            raise Interruption

    path.mkdir()
    pl.write_pomdp(pl.make("tiger", continuing=True).model, path / "tiger.pomdp")
    (path / "study.toml").write_text(STUDY)
    with suppress(Interruption):
        pl.compare(path / "study.toml", out=path / "out", jobs=1, progress=stop_halfway)


POLICIES = {"controller.npz": controller, "belief-policy.npz": belief_policy}
AGENTS = {
    "agent.npz": agent,
    "agent-rpr.npz": partial(agent, learner=pl.DualRPR(regions=2), steps=30, awaiting=True),
}
ROW_AGENTS = {"agent-rows.npz": row_agent}
CHECKPOINTS = {
    "latent.npz": partial(checkpoint, learner="latent"),
    "dual-rpr.npz": partial(checkpoint, learner="dual-rpr"),
    "rpr.npz": partial(
        checkpoint, learner=pl.RPR(regions=2, iterations=5), problem="FrozenLake-v1", steps=100
    ),
    "homing-tree.npz": partial(checkpoint, learner="homing-tree", continuing=True),
    "homing-search.npz": partial(
        checkpoint, learner=pl.HomingSearch(max_horizon=2, homing=["open-left"]), continuing=True
    ),
}
RUN_FOLDERS = {"learn": learn_folder, "learn-advised": advised_folder}
OTHER_FOLDERS = {"fit": fit_folder, "live": live_folder, "study": study_folder}


def actions_of(policy):
    """What a policy does in some fixed episodes, which stands for the whole of it."""
    actor, seen, taken = policy.actor(seed=0), policy.observations.values, []
    for episode in range(8):
        taken.append(actor.reset(seen[-1]))
        taken += [actor.step(seen[episode >> bit & 1], -1.0) for bit in range(3)]
    return " ".join(map(str, taken))


def facts_of(example):
    """The steps and the policy that an example holds. It works on a copy in the current folder."""
    name, copy = example.name, Path(f"copy-{example.stem}")
    if name in POLICIES:
        return {"actions": actions_of(pl.load(example))}
    if name in AGENTS:
        loaded = pl.Agent.load(example)
        return {"steps": loaded.steps, "actions": actions_of(loaded.policy)}
    if name in ROW_AGENTS:
        loaded = pl.Agent.load(example)
        return {"steps": loaded.steps, "actions": wander(loaded, 10)}
    if name in CHECKPOINTS:
        copy.mkdir()
        shutil.copy(example, copy / "checkpoint.npz")
    else:
        shutil.copytree(example, copy)
    facts = {}

    def note(_, session):
        facts.update(steps=session.steps, queries=session.queries)
        facts.update(learner=session.method.name, actions=actions_of(session.learner.policy()))
        raise Interruption

    if (copy / "checkpoint.npz").exists():
        with suppress(Interruption):
            pl.resume(copy, steps=10**6, progress=note)
    if (copy / "policy.npz").exists():
        facts["final_actions"] = actions_of(pl.load(copy))
    if name == "live":
        facts["steps"] = serve(["--resume", copy], [{"op": "status"}])[0]["steps"]
    return facts


def main(target):
    target.mkdir(parents=True, exist_ok=True)
    facts = {}
    # Paths are relative to a scratch folder, so that none of this machine's are stored.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        files = POLICIES | AGENTS | ROW_AGENTS | CHECKPOINTS
        for name, write in (files | RUN_FOLDERS | OTHER_FOLDERS).items():
            if not (target / name).exists():
                write(Path(name))
                if Path(name).is_dir():
                    shutil.copytree(name, target / name, ignore=_NEVER_READ_BACK)
                else:
                    shutil.copy(name, target / name)
            facts[name] = facts_of(target / name)
    (target / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
