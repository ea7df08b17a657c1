"""Policies and values from logs."""

import numpy as np
from common import header, main, over_seeds, public_file, row

import pomdp_learn as pl

LOGS = 50


def one_log(seed, name):
    run = pl.fit(pl.simulate(name, steps=8000, seed=seed), pl.Latent(threads=1), seed=seed)
    truth, (low, high) = pl.evaluate(run.policy, name).value, run.interval or (np.nan, np.nan)
    return truth, abs((run.value or np.nan) - truth), low <= truth <= high, high - low


def coverage():
    header(
        "8,000 random steps of",
        "mean value",
        "worst",
        "mean error",
        "within 0.3",
        "covered",
        "width",
    )
    for name in ("shuttle", "tiger", "maintenance"):
        truth, error, covered, width = over_seeds(one_log, LOGS, name).T
        row(
            name,
            truth.mean(),
            truth.min(),
            np.nanmean(error),
            f"{(error <= 0.3).sum()}/{LOGS}",
            f"{covered.sum():.0f}/{LOGS}",
            np.nanmean(width),
        )


def predictions(model, table):
    """By a learned model, each row's chance of a coin, and of each next screen."""
    state, action, step = model.steps()
    screens, _, paid = np.char.partition(
        np.array(model.observations.names)[step.observation], "-r"
    ).T
    coins, moves = [], []
    for _, rows in table.groupby("person", sort=False):
        belief = model.start
        for choice, got, after in zip(rows.choice, rows.coins, rows.screen.shift(-1), strict=True):
            chances = belief[state] * step.probability * (action == model.actions.find(choice))
            coins.append(chances @ (paid == "1"))
            moves.append(chances @ (screens == "mountain1"))
            belief = np.bincount(
                step.next_state, chances * (screens == after) * (paid == str(got)), len(belief)
            )
            belief = (belief + 1e-9) / (belief + 1e-9).sum()
    return table.assign(coin=coins, to_mountain1=moves)


def two_step():
    """Each of four groups of people is predicted from the other three."""
    import pandas as pd

    table = pd.read_csv(public_file("logs/two_step.csv"))
    columns = {"episode": "person", "observation": "screen", "action": "choice", "reward": "coins"}
    group, parts = pd.factorize(table.person)[0] % 4, []
    for held in range(4):
        seen, unseen = table[group != held], table[group == held]
        model = pl.fit(seen, columns=columns, continuing=True, holdout=0, seed=held).model
        rates = seen.groupby(["screen", "choice"]).coins.mean().rename("memoryless")
        parts.append(predictions(model, unseen).join(rates, on=["screen", "choice"]))
    found = pd.concat(parts)
    header("carpet", "chance of mountain1")
    for choice, chance in (
        found[found.screen == "carpets"].groupby("choice").to_mountain1.mean().items()
    ):
        row(choice, chance)
    trials = found[found.screen != "carpets"]
    losses = {
        name: -np.log(np.where(trials.coins, trials[name], 1 - trials[name]))
        for name in ("coin", "memoryless")
    }
    gains = (
        pd.Series(losses["memoryless"] - losses["coin"]).groupby(trials.person.to_numpy()).mean()
    )
    header("log loss, learned", "memoryless", "gain", "standard error over people")
    row(losses["coin"].mean(), losses["memoryless"].mean(), gains.mean(), gains.sem())


if __name__ == "__main__":
    main(coverage, two_step)
